package main

import (
	"context"
	"path/filepath"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/bench/peers"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// sourceName is the relay's source.name, which the origin header contains.
const sourceName = "bench"

// settings are relay settings, by key.
type settings = map[string]string

// program is a program under measurement: the relay or a peer.
type program struct {
	variant
	name        string
	start       func(job.Job) (*kafkatest.Process, error)
	isPeer      bool
	isCopyOnly  bool // it cannot transform
	warmUpCount int  // of a peer; 0 for peerWarmUpCount
}

func (b *benchmark) buildPrograms(ctx context.Context, directory string) (err error) {
	if b.relayPath, err = kafkatest.BuildBinary(ctx, directory, "cmd/kafka-relay"); err != nil {
		return err
	}
	b.peers, err = peers.NewLauncher(ctx, directory)
	return err
}

func (b *benchmark) listPeers(w workload) []program {
	if w.fileCount > 0 {
		return []program{
			{name: "flume-memory", start: b.peers.StartFlumeWithMemoryChannel, isPeer: true},
			{
				name: "flume-file", start: b.peers.StartFlumeWithFileChannel, isPeer: true,
				warmUpCount: fileChannelWarmUpCount,
			},
		}
	}
	return []program{
		{name: "mirrormaker", start: b.peers.StartMirrorMaker, isPeer: true, isCopyOnly: true},
		{name: "streams", start: b.peers.StartStreams, isPeer: true},
	}
}

// newRelay returns the relay with default settings, except for those of the job and overrides.
func (b *benchmark) newRelay(client string, overrides settings, arguments ...string) program {
	return program{name: "relay-" + client, start: func(j job.Job) (*kafkatest.Process, error) {
		jobSettings := settings{
			"source.name":             sourceName,
			"client":                  client,
			"destination.brokers":     j.Destination,
			"destination.topic":       j.DestinationTopic,
			"destination.compression": j.Compression, // an empty variable leaves the default
			"source.registry.url":     j.RegistryURL,
			"transforms":              selectSteps(j),
			"http.address":            "127.0.0.1:0",
		}
		if j.ProfilerAddress != "" {
			jobSettings["http.address"] = j.ProfilerAddress
			jobSettings["http.profiling"] = "true"
		}
		variables := make(map[string]string)
		for _, layer := range []settings{newSourceSettings(j), jobSettings, overrides} {
			for key, value := range layer {
				variables[config.EnvVariable(key)] = value
			}
		}
		return kafkatest.StartProcess(variables, b.relayPath, arguments...)
	}}
}

func newSourceSettings(j job.Job) settings {
	if j.LogDirectory != "" {
		return settings{
			"source.files.paths":         filepath.Join(j.LogDirectory, "*"),
			"source.files.position_file": filepath.Join(j.StateDirectory, "positions.json"),
		}
	}
	return settings{"source.brokers": j.Source, "source.topics": j.SourceTopic, "source.group": j.DestinationTopic}
}

// newRoutingSettings returns overrides that replace the job's single destination with named ones.
func newRoutingSettings(destinations, routes string) settings {
	return settings{
		"destination.brokers": "", "destination.topic": "", "destination.compression": "",
		"destinations": destinations, "routes": routes,
	}
}
