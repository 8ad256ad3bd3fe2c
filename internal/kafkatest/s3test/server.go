// Package s3test runs a real S3 server, MinIO, on loopback.
package s3test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// The made-up credentials of every Server.
const (
	AccessKey = "relay"
	SecretKey = "relay-secret"
	region    = "us-east-1"
)

// Server keeps its address and its data across restarts. Its methods fail the test on an error.
type Server struct {
	// Endpoint is the value for file.endpoint.
	Endpoint string

	t         testing.TB
	directory string
	process   *kafkatest.Process
	client    *s3.Client
}

// Start returns a server that is ready, and kills it at the end of the test.
func Start(t testing.TB) *Server {
	t.Helper()
	kafkatest.RequirePrograms(t, "minio")
	address, err := kafkatest.FindFreeAddress(t.Context())
	kafkatest.RequireNoError(t, err)
	s := &Server{Endpoint: "http://" + address, t: t, directory: t.TempDir()}
	s.client = s3.New(s3.Options{
		BaseEndpoint: &s.Endpoint,
		UsePathStyle: true,
		Region:       region,
		Credentials:  credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
		HTTPClient:   &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	})
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// ListVariables returns the environment that confines the AWS SDK to static credentials and to endpoint.
func ListVariables(endpoint string) map[string]string {
	variables := make(map[string]string)
	for _, assignment := range os.Environ() {
		name, _, _ := strings.Cut(assignment, "=")
		if strings.HasPrefix(name, "AWS_") {
			variables[name] = ""
		}
	}
	variables["AWS_ACCESS_KEY_ID"] = AccessKey
	variables["AWS_SECRET_ACCESS_KEY"] = SecretKey
	variables["AWS_EC2_METADATA_DISABLED"] = "true"
	variables["AWS_CONFIG_FILE"] = os.DevNull
	variables["AWS_SHARED_CREDENTIALS_FILE"] = os.DevNull
	variables["AWS_ENDPOINT_URL"] = endpoint
	return variables
}

// Kill sends SIGKILL and waits for the exit.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Restart kills the server if it is running, starts it, and waits until it is ready.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	variables := map[string]string{
		"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": AccessKey, "MINIO_ROOT_PASSWORD": SecretKey,
		"HOME": s.directory,
	}
	process, err := kafkatest.StartProcess(variables, "minio", "server", "--quiet",
		"--address", strings.TrimPrefix(s.Endpoint, "http://"), path.Join(s.directory, "data"))
	kafkatest.RequireNoError(s.t, err)
	s.process = process
	polling.WaitUntil(s.t, "the S3 server is ready", func() bool {
		if process.Exited() {
			s.t.Fatalf("minio exited:\n%s", process.Output())
		}
		ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
		defer cancel()
		_, err := s.client.ListBuckets(ctx, nil, func(options *s3.Options) { options.RetryMaxAttempts = 1 })
		return err == nil
	})
}

// CreateBucket requires that the bucket does not exist.
func (s *Server) CreateBucket(name string) {
	s.t.Helper()
	_, err := s.client.CreateBucket(s.t.Context(), &s3.CreateBucketInput{Bucket: &name})
	kafkatest.RequireNoError(s.t, err)
}

// ReadObjects returns the content of each object in bucket by key, except those whose name begins with a dot.
func (s *Server) ReadObjects(bucket string) map[string][]byte {
	s.t.Helper()
	objects := make(map[string][]byte)
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &bucket})
	for pages.HasMorePages() {
		page, err := pages.NextPage(s.t.Context())
		kafkatest.RequireNoError(s.t, err)
		for _, entry := range page.Contents {
			if !strings.HasPrefix(path.Base(*entry.Key), ".") {
				objects[*entry.Key] = s.readObject(bucket, *entry.Key)
			}
		}
	}
	return objects
}

func (s *Server) readObject(bucket, key string) []byte {
	s.t.Helper()
	output, err := s.client.GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	kafkatest.RequireNoError(s.t, err)
	defer func() { _ = output.Body.Close() }()
	content, err := io.ReadAll(output.Body)
	kafkatest.RequireNoError(s.t, err)
	return content
}
