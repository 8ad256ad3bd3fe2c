package relaytest

import (
	"context"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/relay"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/transform"
)

// Reload is a call of [relay.Service.Replace].
type Reload struct {
	Result chan error
	Cancel context.CancelFunc
	// Cause is the latest argument of onWait.
	Cause runstate.ErrorState
}

// StartService is Start for a relay that can be reloaded. It leaves f.Relay nil.
func (f *Fixture) StartService() *relay.Service {
	log := f.observeLogs()
	service := relay.NewService(f.config, f.newPlan(&f.config), f.newFactory(), log)
	f.launch(service.Run)
	return service
}

// StartReload replaces the relay of service with one that has f.Step, and the settings as edit changes them.
// edit may be nil.
func (f *Fixture) StartReload(service *relay.Service, edit func(*config.Config)) *Reload {
	cfg := f.config
	if edit != nil {
		edit(&cfg)
	}
	steps := f.newPlan(&cfg)
	clients := f.newFactory()
	ctx, cancel := context.WithCancel(f.Context())
	reload := &Reload{Result: make(chan error, 1), Cancel: cancel}
	go func() { reload.Result <- service.Replace(ctx, cfg, steps, clients, reload.Cause.Set) }()
	return reload
}

func (f *Fixture) newPlan(cfg *config.Config) chain.Plan {
	var errs config.ValidationErrors
	plugins := pipeline.Plugins{Steps: []transform.Def{transform.Each("test", f.Step)}}
	steps := pipeline.New(cfg, plugins, schemaregistry.NewRegistries(cfg, nil), &errs).Plan
	if len(errs) > 0 {
		f.Fatal(errs)
	}
	return steps
}

func (f *Fixture) observeLogs() *zap.Logger {
	core, logs := observer.New(zap.InfoLevel)
	f.Logs = logs
	return zap.New(core)
}

// launch calls run on a goroutine that Stop cancels.
func (f *Fixture) launch(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(f.Context())
	result := make(chan error, 1)
	f.cancel = cancel
	f.result = result
	go func() { result <- run(ctx) }()
	f.Cleanup(func() { time.Sleep(time.Hour) }) // the bubble fails the test if a goroutine remains after that
}
