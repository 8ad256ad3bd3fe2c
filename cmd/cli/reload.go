package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/reload"
	"github.com/kafkarelay/kafka-relay/relay"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// reloadingRelay is a relay that follows its settings file. It implements monitor.StatusSource.
type reloadingRelay struct {
	*relay.Service
	reloader *reload.Reloader
}

func (a *app) newReloadingRelay(
	cfg config.Config, stages pipeline.Pipeline, wrapSource sourceWrapper, log *zap.Logger,
) reloadingRelay {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, syscall.SIGHUP) // never stopped, since the default action would skip the drain
	service := relay.NewService(cfg, stages.Plan, wrapSource(factory.New(cfg, stages.Writers, log)), log)
	validate := func(next config.Config, errs config.ValidationErrors) (reload.ReplaceFunc, error) {
		nextStages := a.buildPipeline(&next, &errs)
		if len(errs) > 0 {
			return nil, errs
		}
		return func(ctx context.Context, onWait func(error)) error {
			err := nextStages.Registries.CheckSubjects(ctx)
			if err == nil {
				clients := wrapSource(factory.New(next, nextStages.Writers, log))
				err = service.Replace(ctx, next, nextStages.Plan, clients, onWait)
			}
			if err == nil {
				limitGoMemory(client.ComputeMemoryLimits(next))
			}
			return err
		}, nil
	}
	return reloadingRelay{service, reload.New(cfg, reload.Options{
		Validate:            validate,
		HasPausedPartitions: func() bool { return len(service.Health().PausedReasons) > 0 },
		Requests:            requests,
		Version:             formatVersion(),
		Log:                 log,
	})}
}

func (r reloadingRelay) Run(ctx context.Context) error {
	reloadCtx, cancel := context.WithCancel(ctx)
	var reloading sync.WaitGroup
	reloading.Go(func() { r.reloader.Run(reloadCtx) })
	defer reloading.Wait()
	defer cancel()
	return r.Service.Run(ctx)
}

func (r reloadingRelay) Health() status.Health {
	health := r.Service.Health()
	health.ReloadProblem = r.reloader.Status().DescribeProblem()
	return health
}

func (r reloadingRelay) Stats() status.Snapshot {
	snapshot := r.Service.Stats()
	snapshot.Reload = r.reloader.Status()
	snapshot.Health.ReloadProblem = snapshot.Reload.DescribeProblem()
	return snapshot
}
