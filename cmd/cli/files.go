package cli

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
)

// sourceWrapper completes the clients of factory.New with the source that the settings select.
type sourceWrapper func(client.Factory) client.Factory

// withSource calls run while the files of source.files are open. A Kafka source has nothing to open.
func withSource(
	cfg *config.Config, open func(*config.Config, *zap.Logger) (*filesource.Source, error), log *zap.Logger,
	run func(sourceWrapper) error,
) error {
	if !cfg.Source.ReadsFiles() {
		return run(func(clients client.Factory) client.Factory { return clients })
	}
	source, err := open(cfg, log)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // each commit has been synced
	return run(source.WrapClients)
}

// requireSourceCluster rejects source.files for a command that needs what reason names.
func requireSourceCluster(cfg *config.Config, reason string) error {
	if !cfg.Source.ReadsFiles() {
		return nil
	}
	return usageError{fmt.Errorf("this command does not apply to source.files, because %s", reason)}
}
