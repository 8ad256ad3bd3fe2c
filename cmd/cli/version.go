package cli

import (
	"context"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) newVersionCommand() *cobra.Command {
	const short = "Print the versions of the relay, Go and the Kafka clients"
	cmd := newCommand("version", short, func(context.Context) error {
		a.printf("kafka-relay %s\n", formatVersion())
		return nil
	})
	cmd.Example = formatExamples("version")
	return cmd
}

// formatVersion returns the versions of the main module, the Go toolchain and both client libraries.
func formatVersion() string {
	build, found := debug.ReadBuildInfo()
	if !found {
		return "(unknown)"
	}
	text := build.Main.Version + ", " + build.GoVersion
	for _, module := range build.Deps {
		switch module.Path {
		case "github.com/confluentinc/confluent-kafka-go/v2":
			text += ", confluent-kafka-go " + module.Version
		case "github.com/twmb/franz-go":
			text += ", franz-go " + module.Version
		}
	}
	return text
}
