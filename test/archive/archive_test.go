// Package archive tests the pipeline from log files through Kafka to HDFS and S3, on real servers.
package archive

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/s3test"
)

// environment is what the tests share.
type environment struct {
	kafka  *kafkatest.Cluster
	hdfs   *kafkatest.HDFS
	s3     *s3test.Server
	binary string
}

func TestArchive(t *testing.T) {
	if testing.Short() {
		t.Skip("-short was given")
	}
	kafkatest.RequirePrograms(t, "java", "mvn", "logrotate")
	e := startEnvironment(t)
	t.Run("HDFS file system", func(t *testing.T) { testFileSystem(t, e.hdfs) })
	t.Run("pipeline", func(t *testing.T) { testPipeline(t, e) })
}

func startEnvironment(t *testing.T) environment {
	t.Helper()
	e := environment{s3: s3test.Start(t)}
	hdfsDirectory, binaryDirectory := t.TempDir(), t.TempDir()
	var starting errgroup.Group
	starting.Go(func() (err error) {
		options := kafkatest.Options{JavaFlags: []string{kafkatest.FastStartupJavaFlag}}
		if e.kafka, err = kafkatest.StartCluster(t.Context(), options); err == nil {
			t.Cleanup(e.kafka.Close)
		}
		return err
	})
	starting.Go(func() (err error) {
		if e.hdfs, err = kafkatest.StartHDFS(t.Context(), hdfsDirectory); err == nil {
			t.Cleanup(func() { e.hdfs.Kill() }) // a restart replaces the process
		}
		return err
	})
	starting.Go(func() (err error) {
		// Under the race detector, three compressing relays would starve the JVMs of a small machine.
		e.binary, err = kafkatest.BuildBinary(t.Context(), binaryDirectory, "cmd/kafka-relay")
		return err
	})
	kafkatest.RequireNoError(t, starting.Wait())
	return e
}
