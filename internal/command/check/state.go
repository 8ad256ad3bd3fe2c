package check

import (
	"context"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/resume"
)

// inspectState fails if a fence would stop the relay, or if a failback cannot start.
// It returns nil if the relay resumes only from its group's offsets.
func inspectState(
	ctx context.Context, cfg *config.Config, clients client.Factory, source kafka.Admin,
	destinations map[string]kafka.Admin, reporter Reporter, log *zap.Logger,
) (*resume.Resolver, error) {
	if !resume.IsNeeded(cfg) {
		return nil, nil
	}
	destination := destinations[cfg.AllDestinations()[0].Name]
	for _, admin := range []kafka.Admin{source, destination} {
		if _, err := admin.DescribeCluster(ctx); err != nil { // it reports a wrong address quickly
			return nil, err
		}
	}
	resolver, err := resume.Inspect(ctx, cfg, clients, source, destination, log)
	if err != nil {
		return nil, err
	}
	if fence := resolver.FindFence(); fence != nil {
		return nil, fence.NewError()
	}
	if start := resolver.Start(); start != nil && start.DestinationOffsets != nil {
		reporter.ReportFailback(start)
	}
	return resolver, nil
}
