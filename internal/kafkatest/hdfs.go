package kafkatest

import (
	"context"
	_ "embed" // for the Maven project and the launcher
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

const (
	// HDFSNameservice is the logical name of the two NameNodes of an [HDFS].
	HDFSNameservice = "archive"
	// HDFSBlockSize is small, so that test files have several blocks.
	HDFSBlockSize = 1 << 20
	// HDFSLeaseSoftLimit is the time after which a lease that is not renewed can be taken over. The default is 60 s.
	HDFSLeaseSoftLimit = 5 * time.Second

	hdfsUser         = "relay"
	hdfsSuperuser    = "hdfs"
	hdfsLauncherFile = "HdfsCluster.java"
)

//go:embed hdfs.xml
var hdfsPOM string

//go:embed HdfsCluster.java
var hdfsLauncherSource []byte

// HDFS is an Apache Hadoop cluster in one JVM: an active NameNode, a standby NameNode and one DataNode.
type HDFS struct {
	*Process
	// Variables are the environment variables that configure a client without special privileges.
	Variables map[string]string

	nameNodes       []string
	directory, jars string
}

// StartHDFS formats and starts a cluster with its data and configuration files in directory, and waits until it is
// writable.
func StartHDFS(ctx context.Context, directory string) (*HDFS, error) {
	jars, err := FetchJars(ctx, hdfsPOM)
	if err != nil {
		return nil, err
	}
	h := &HDFS{
		Variables: map[string]string{"HADOOP_CONF_DIR": directory, "HADOOP_USER_NAME": hdfsUser},
		directory: directory,
		jars:      jars,
	}
	for len(h.nameNodes) < 2 {
		address, err := FindFreeAddress(ctx)
		if err != nil {
			return nil, err
		}
		h.nameNodes = slices.Compact(append(h.nameNodes, address))
	}
	if err := h.writeFiles(); err != nil {
		return nil, err
	}
	return h, h.Start(ctx)
}

func (h *HDFS) writeFiles() error {
	const anyPort = "127.0.0.1:0"
	site := map[string]string{
		"dfs.nameservices":                    HDFSNameservice,
		"dfs.ha.namenodes." + HDFSNameservice: "nn0,nn1",
		"dfs.namenode.shared.edits.dir":       "file://" + filepath.Join(h.directory, "edits"),
		"dfs.ha.standby.checkpoints":          "false",
		"dfs.ha.log-roll.period":              "-1",
		"dfs.datanode.hostname":               "127.0.0.1",
		"dfs.datanode.address":                anyPort,
		"dfs.datanode.ipc.address":            anyPort,
		"dfs.datanode.http.address":           anyPort,
		"dfs.replication":                     "1",
		"dfs.blocksize":                       fmt.Sprint(HDFSBlockSize),
		// Shorter than in production, so that tests finish sooner.
		"dfs.heartbeat.interval":          "1s",
		"dfs.ha.tail-edits.period":        "1s",
		"dfs.namenode.safemode.extension": "0",
	}
	for index, address := range h.nameNodes {
		suffix := fmt.Sprintf(".%s.nn%d", HDFSNameservice, index)
		site["dfs.namenode.rpc-address"+suffix] = address
		site["dfs.namenode.http-address"+suffix] = anyPort
	}
	core := map[string]string{"fs.defaultFS": "hdfs://" + HDFSNameservice, "hadoop.tmp.dir": h.directory}
	return errors.Join(
		WriteHadoopProperties(filepath.Join(h.directory, "core-site.xml"), core),
		WriteHadoopProperties(filepath.Join(h.directory, "hdfs-site.xml"), site),
		os.WriteFile(filepath.Join(h.directory, hdfsLauncherFile), hdfsLauncherSource, 0o600),
	)
}

// WriteHadoopProperties writes a Hadoop configuration file. It does not escape the names and values.
func WriteHadoopProperties(path string, properties map[string]string) error {
	text := []byte("<configuration>\n")
	for name, value := range properties {
		text = fmt.Appendf(text, "  <property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	return os.WriteFile(path, append(text, "</configuration>\n"...), 0o600)
}

// Start starts the JVM, or restarts it after Kill, and waits until the cluster is writable.
func (h *HDFS) Start(ctx context.Context) (err error) {
	h.Process, err = StartProcess(map[string]string{"HADOOP_USER_NAME": hdfsSuperuser}, "java",
		FastStartupJavaFlag, "-Xmx512m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", h.directory+string(os.PathListSeparator)+filepath.Join(h.jars, "*"),
		filepath.Join(h.directory, hdfsLauncherFile), h.directory, fmt.Sprint(HDFSLeaseSoftLimit.Milliseconds()))
	if err != nil {
		return err
	}
	return h.waitUntil(ctx, "start", func() bool { return strings.Contains("\n"+h.Output(), "\nready\n") })
}

// FailOver stops the active NameNode, activates the standby, and restarts the first as the new standby.
func (h *HDFS) FailOver(ctx context.Context) error {
	request := filepath.Join(h.directory, "failover")
	if err := os.WriteFile(request, nil, 0o600); err != nil {
		return err
	}
	return h.waitUntil(ctx, "fail over", func() bool {
		_, err := os.Stat(request)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// waitUntil kills the JVM if condition does not become true.
func (h *HDFS) waitUntil(ctx context.Context, operation string, condition func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	err := polling.Poll(ctx, func() bool { return h.Exited() || condition() })
	if err == nil && !h.Exited() {
		return nil
	}
	h.Kill()
	return errors.Join(fmt.Errorf("HDFS did not %s:\n%s", operation, h.Output()), err)
}

// Connect returns a new client of the superuser. The caller must close it.
func (h *HDFS) Connect() (*hdfs.Client, error) {
	return hdfs.NewClient(hdfs.ClientOptions{
		Addresses:           h.nameNodes,
		User:                hdfsSuperuser,
		NamenodeReadTimeout: polling.Timeout,
		DatanodeReadTimeout: polling.Timeout,
	})
}

// CreateDirectory creates a directory that the user of h.Variables owns.
func (h *HDFS) CreateDirectory(path string) error {
	client, err := h.Connect()
	if err != nil {
		return err
	}
	return errors.Join(client.Mkdir(path, 0o755), client.Chown(path, hdfsUser, ""), client.Close())
}
