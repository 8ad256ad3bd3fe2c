package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/monitor"
)

func (a *app) newRunCommand() *cobra.Command {
	return newCommand("run", "Run the relay (the default command)", a.runRelay)
}

func (a *app) runRelay(ctx context.Context) error {
	cfg, stages, err := a.loadConfig()
	if err != nil {
		return err
	}
	ctx = withShutdownSignals(ctx)
	bar := newProgressBar(a.stderr, cfg.StopAtEnd)
	errorLog := new(monitor.ErrorLog)
	log := errorLog.WrapLogger(newLogger(cfg.Log, bar))
	configureGoRuntime(client.ComputeMemoryLimits(cfg))

	return withSource(&cfg, filesource.Open, log, func(wrapSource sourceWrapper) error {
		return runMonitored(ctx, cfg, a.newReloadingRelay(cfg, stages, wrapSource, log), bar, errorLog, log)
	})
}

// runMonitored runs instance beside its HTTP server, and logs its totals.
func runMonitored(
	ctx context.Context, cfg config.Config, instance reloadingRelay, bar *progressBar, errorLog *monitor.ErrorLog,
	log *zap.Logger,
) error {
	defer context.AfterFunc(ctx, func() {
		log.Info("stopping", zap.Duration("drain_timeout", instance.Stats().Config.DrainTimeout))
	})()
	monitoring, err := monitor.Start(cfg, instance, errorLog, log)
	if err != nil {
		return err
	}
	defer monitoring.Close()
	err = bar.track(instance.Progress, func() error { return instance.Run(ctx) })
	stats := instance.Stats()
	totals := log.With(
		zap.Int64("records_read", stats.Read.Records),
		zap.Int64("records_written", stats.Acknowledged.Records),
		zap.Int64("records_filtered", stats.Filtered.Records),
		zap.Int64("records_dead_lettered", stats.DeadLettered.Records),
		zap.Int64("records_skipped", stats.Skipped.Records),
	)
	if err != nil {
		totals.Error(logevent.RelayFailed, zap.Error(err))
		return reportedError{err}
	}
	totals.Info(logevent.RelayStopped)
	return nil
}

// withShutdownSignals returns a context that SIGTERM or SIGINT cancels. Commands with nothing to drain do not use it.
// Further signals are ignored: supervisors repeat them, and drain_timeout bounds the shutdown.
func withShutdownSignals(ctx context.Context) context.Context {
	// Otherwise a log write would terminate the process after the reader of its pipe has exited.
	signal.Ignore(syscall.SIGPIPE)
	ctx, _ = signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	return ctx
}

// configureGoRuntime uses the memory budget to reduce the frequency of garbage collection. GOMAXPROCS, GOMEMLIMIT and
// GOGC take precedence if they are set.
func configureGoRuntime(limits memory.Limits) {
	// CPU-bound workers and blocking librdkafka calls can hold every P of Go's scheduler for up to 20ms. With two extra
	// Ps, the operating system schedules readers and producers without that delay.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	if limitGoMemory(limits) { // a lower GOMEMLIMIT would leave advised pages resident above it
		limits.AdviseHugePages()
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}

func limitGoMemory(limits memory.Limits) (isApplied bool) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return false
	}
	debug.SetMemoryLimit(int64(limits.GoRuntime))
	return true
}
