// Package kafkatest runs real Apache Kafka and relay processes on loopback, for tests and benchmarks.
package kafkatest

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed pom.xml
var brokerPOM string

// ErrNoJava means that real Kafka cannot run on this machine.
var ErrNoJava = errors.New("real Kafka needs java (25 or later) and mvn on the PATH")

// FetchBrokerJars returns the directory with the jars of the current Apache Kafka release.
func FetchBrokerJars(ctx context.Context) (string, error) { return FetchJars(ctx, brokerPOM) }

// FetchServerJars caches the jars of every broker version, of HDFS and of the registry.
func FetchServerJars(ctx context.Context) error {
	for _, version := range []string{"", Kafka27, Kafka28} {
		if _, err := fetchBrokerJars(ctx, version); err != nil {
			return err
		}
	}
	if _, err := FetchJars(ctx, hdfsPOM); err != nil {
		return err
	}
	_, err := FetchRegistryArchive(ctx)
	return err
}

// FetchJars returns a directory with the dependencies of the Maven project pom. They are cached in the user's cache
// directory.
func FetchJars(ctx context.Context, pom string) (string, error) {
	for _, program := range []string{"java", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("%w: %s is missing", ErrNoJava, program)
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(pom))
	jars := filepath.Join(cache, "kafka-relay", fmt.Sprintf("jars-%x", digest[:6]))
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	if err := os.MkdirAll(filepath.Dir(jars), 0o750); err != nil {
		return "", err
	}
	workDirectory, err := os.MkdirTemp(filepath.Dir(jars), "fetch-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(workDirectory) }()
	if err := os.WriteFile(filepath.Join(workDirectory, "pom.xml"), []byte(pom), 0o600); err != nil {
		return "", err
	}
	maven := exec.CommandContext(ctx,
		"mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	maven.Dir = workDirectory
	maven.Env = append(os.Environ(), "MAVEN_OPTS="+FastStartupJavaFlag+" "+os.Getenv("MAVEN_OPTS"))
	if output, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch jars through Maven: %w\n%s", err, output)
	}
	// The rename is atomic. If the directory exists, a concurrent process has fetched the same jars.
	if err := os.Rename(filepath.Join(workDirectory, "jars"), jars); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return jars, nil
}
