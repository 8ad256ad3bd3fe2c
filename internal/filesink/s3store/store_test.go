package s3store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/s3test"
)

// mockEndpoint is never dialed, since a mock replaces the HTTP client.
const mockEndpoint = "http://127.0.0.1:1"

func openStore(t *testing.T, root, endpoint string) *Store {
	t.Helper()
	settings := config.S3{Endpoint: endpoint, SpoolDirectory: t.TempDir(), SpoolLimit: 1 << 20}
	opened := New(config.File{Root: root, S3: settings}, zap.NewNop())
	t.Cleanup(func() { kafkatest.RequireNoError(t, opened.Close()) })
	return opened
}

func setVariables(t *testing.T, endpoint string) {
	for name, value := range s3test.ListVariables(endpoint) {
		t.Setenv(name, value)
	}
}

func spoolFile(t *testing.T, target *Store, name string, chunks ...[]byte) (store.File, durability.Tokens) {
	t.Helper()
	created, err := target.Create(t.Context(), name)
	kafkatest.RequireNoError(t, err)
	for _, chunk := range chunks {
		kafkatest.RequireNoError(t, created.Append(t.Context(), chunk))
	}
	return created, durability.Tokens{target.Durability().IssueToken()}
}

func uploadFile(t *testing.T, target *Store, name string, chunks ...[]byte) error {
	t.Helper()
	created, _ := spoolFile(t, target, name, chunks...)
	created.Complete()
	ctx, cancel := context.WithTimeout(t.Context(), 2*polling.Timeout)
	defer cancel()
	return target.Flush(ctx)
}

func assertObjects(t *testing.T, server *s3test.Server, bucket string, expected map[string][]byte) {
	t.Helper()
	actual := server.ReadObjects(bucket)
	if !maps.EqualFunc(actual, expected, bytes.Equal) {
		t.Errorf("bucket %s has %.40q, expected %.40q", bucket, actual, expected)
	}
}

func TestRealServer(t *testing.T) {
	server := s3test.Start(t)
	for bucket, test := range map[string]func(*testing.T, *s3test.Server, string){
		"upload":      testUploadPublishesOnlyCompleteFiles,
		"collision":   testExistingObjectIsNotOverwritten,
		"restart":     testUploadWaitsForARestart,
		"probe":       testProbeVerifiesBucketCredentialsAndSpool,
		"credentials": testCredentialsComeFromASharedProfile,
	} {
		server.CreateBucket(bucket)
		t.Run(bucket, func(t *testing.T) {
			setVariables(t, server.Endpoint)
			test(t, server, bucket)
		})
	}
}

func testUploadPublishesOnlyCompleteFiles(t *testing.T, server *s3test.Server, bucket string) {
	target := openStore(t, "s3://"+bucket+"/logs/", server.Endpoint)
	content := make([]byte, 3<<20) // above the size from which the SDK sends Expect: 100-continue
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	const name = "a b+c%2F/é=?#.log"
	kafkatest.RequireNoError(t, uploadFile(t, target, name, content[:100], content[100:]))
	kafkatest.RequireNoError(t, uploadFile(t, target, "empty.log"))
	inProgress, tokens := spoolFile(t, target, "in-progress.log", []byte("line\n"))
	assertObjects(t, server, bucket, map[string][]byte{"logs/" + name: content})
	entries, err := os.ReadDir(target.spoolDirectory)
	if err != nil || len(entries) > 0 {
		t.Errorf("the spool directory has %v with error %v, expected no entry", entries, err)
	}
	target.Durability().Fail(errClosed)
	inProgress.Complete()
	kafkatest.RequireNoError(t, target.Close())
	if _, err := tokens.Check(); !errors.Is(err, errClosed) {
		t.Errorf("the token of a discarded file has the error %v, expected errClosed", err)
	}
	assertObjects(t, server, bucket, map[string][]byte{"logs/" + name: content})
}

func testExistingObjectIsNotOverwritten(t *testing.T, server *s3test.Server, bucket string) {
	target := openStore(t, "s3://"+bucket, server.Endpoint)
	kafkatest.RequireNoError(t, uploadFile(t, target, "a.log", []byte("first")))
	if err := uploadFile(t, target, "a.log", []byte("second")); !errors.Is(err, errObjectExists) {
		t.Errorf("the second upload returned %v, expected errObjectExists", err)
	}
	assertObjects(t, server, bucket, map[string][]byte{"a.log": []byte("first")})
}

func testUploadWaitsForARestart(t *testing.T, server *s3test.Server, bucket string) {
	target := openStore(t, "s3://"+bucket, server.Endpoint)
	server.Kill()
	created, tokens := spoolFile(t, target, "private.log", []byte("line\n"))
	created.Complete()
	var backlog durability.Backlog
	polling.WaitUntil(t, "the upload has failed", func() bool {
		backlog = target.Durability().SampleBacklog()
		return backlog.Err != nil
	})
	isDurable, err := tokens.Check()
	if isDurable || err != nil || strings.Contains(backlog.Err.Error(), "private") {
		t.Errorf("durable = %t, loss error = %v, upload error = %v; expected a pending token and no file name",
			isDurable, err, backlog.Err)
	}
	server.Restart()
	polling.WaitUntil(t, "the file is durable", func() bool {
		isDurable, _ := tokens.Check()
		return isDurable
	})
	assertObjects(t, server, bucket, map[string][]byte{"private.log": []byte("line\n")})
}

func testProbeVerifiesBucketCredentialsAndSpool(t *testing.T, server *s3test.Server, bucket string) {
	assertProbeFails := func(target *Store, expected string) {
		t.Helper()
		if err := target.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("the probe returned %v, expected %s", err, expected)
		}
	}
	target := openStore(t, "s3://"+bucket, server.Endpoint)
	for range 2 {
		kafkatest.RequireNoError(t, target.Probe(t.Context()))
	}
	target.spoolDirectory = filepath.Join(t.TempDir(), "missing")
	assertProbeFails(target, "file.spool_directory")
	assertProbeFails(openStore(t, "s3://missing", server.Endpoint), "NoSuchBucket")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
	assertProbeFails(openStore(t, "s3://"+bucket, server.Endpoint), "SignatureDoesNotMatch")
}

func testCredentialsComeFromASharedProfile(t *testing.T, server *s3test.Server, bucket string) {
	path := filepath.Join(t.TempDir(), "credentials")
	profile := "[archive]\naws_access_key_id=" + s3test.AccessKey + "\naws_secret_access_key=" + s3test.SecretKey
	kafkatest.RequireNoError(t, os.WriteFile(path, []byte(profile), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	t.Setenv("AWS_PROFILE", "archive")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	kafkatest.RequireNoError(t, uploadFile(t, openStore(t, "s3://"+bucket, server.Endpoint), "a.log", []byte("line")))
	assertObjects(t, server, bucket, map[string][]byte{"a.log": []byte("line")})
}

// mockServer returns the status code and the body of a response. An empty 200 response gets an ETag.
type mockServer func(*http.Request) (statusCode int, body string, _ error)

func (m mockServer) Do(request *http.Request) (*http.Response, error) {
	statusCode, body, err := m(request)
	if err != nil {
		return nil, err
	}
	content := io.NopCloser(strings.NewReader(body))
	header := http.Header{}
	if statusCode == http.StatusOK && body == "" {
		header.Set("ETag", `"tag"`)
	}
	return &http.Response{StatusCode: statusCode, Header: header, Body: content}, nil
}

// runWithMockServer calls test in virtual time.
func runWithMockServer(t *testing.T, server mockServer, test func(*testing.T, *Store)) {
	setVariables(t, mockEndpoint)
	synctest.Test(t, func(t *testing.T) {
		target := openStore(t, "s3://bucket", mockEndpoint)
		target.bucket.client = s3.New(s3.Options{
			HTTPClient:  server,
			Credentials: credentials.NewStaticCredentialsProvider(s3test.AccessKey, s3test.SecretKey, ""),
		}, target.bucket.applySettings)
		test(t, target)
	})
}

func TestLostResponseTimesOutAndItsRetryFindsTheObject(t *testing.T) {
	var requestCount atomic.Int32
	runWithMockServer(t, func(request *http.Request) (int, string, error) {
		if requestCount.Add(1) > 1 {
			return http.StatusPreconditionFailed, "", nil
		}
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done()
		return 0, "", request.Context().Err()
	}, func(t *testing.T, target *Store) {
		kafkatest.RequireNoError(t, uploadFile(t, target, "a.log", []byte("line")))
		if requestCount.Load() != 2 {
			t.Errorf("request count = %d, expected 2", requestCount.Load())
		}
	})
}

func TestSlowUploadReleasesCapacityAndDoesNotTimeOut(t *testing.T) {
	const chunkBytes, chunkCount = 128 << 10, 10
	runWithMockServer(t, func(request *http.Request) (int, string, error) {
		for range chunkCount {
			time.Sleep(initialIdleTimeout / 2)
			_, readErr := io.CopyN(io.Discard, request.Body, chunkBytes)
			if err := errors.Join(readErr, request.Context().Err()); err != nil {
				return 0, "", err
			}
		}
		return http.StatusOK, "", nil
	}, func(t *testing.T, target *Store) {
		created, tokens := spoolFile(t, target, "a.log", make([]byte, chunkBytes*chunkCount))
		created.Complete()
		kafkatest.RequireNoError(t, target.Durability().WaitForCapacity(t.Context()))
		synctest.Wait() // the server may still be reading the chunk that has released the capacity
		byteCount := target.Durability().SampleBacklog().ByteCount
		if byteCount != 7*chunkBytes {
			t.Errorf("writes proceeded at %d pending bytes, expected %d", byteCount, 7*chunkBytes)
		}
		time.Sleep(4 * initialIdleTimeout)
		isDurable, err := tokens.Check()
		if !isDurable {
			t.Errorf("the first attempt did not make the file durable: %v", err)
		}
	})
}

func TestServerErrorIsRetriedAndReportedWithoutTheKey(t *testing.T) {
	runWithMockServer(t, func(*http.Request) (int, string, error) {
		const body = "<Error><Code>AccessDenied</Code><Message>on arn:aws:s3:::bucket/private.log</Message></Error>"
		return http.StatusForbidden, body, nil
	}, func(t *testing.T, target *Store) {
		if err := uploadFile(t, target, "private.log", []byte("line")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the wait for the upload returned %v, expected a timeout", err)
		}
		err := target.Durability().SampleBacklog().Err
		if err == nil || !strings.Contains(err.Error(), "AccessDenied") || strings.Contains(err.Error(), "private") {
			t.Errorf("upload error = %v, expected AccessDenied without the key", err)
		}
	})
}

func TestUnreadableSpoolIsLostAndNotUploaded(t *testing.T) {
	runWithMockServer(t, func(*http.Request) (int, string, error) {
		return http.StatusOK, "", nil
	}, func(t *testing.T, target *Store) {
		created, tokens := spoolFile(t, target, "a.log", []byte("line"))
		kafkatest.RequireNoError(t, created.(*file).spool.Truncate(2))
		created.Complete()
		if err := tokens.Wait(t.Context()); !errors.Is(err, io.EOF) {
			t.Errorf("the token has the error %v, expected EOF", err)
		}
	})
}

func TestSuccessfulResponseOfAWebServerIsNotAnUpload(t *testing.T) {
	runWithMockServer(t, func(*http.Request) (int, string, error) {
		return http.StatusOK, "<html>Sign in</html>", nil
	}, func(t *testing.T, target *Store) {
		if err := target.Probe(t.Context()); !errors.Is(err, errNoETag) {
			t.Errorf("the probe returned %v, expected errNoETag", err)
		}
		if err := uploadFile(t, target, "a.log", []byte("line")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the wait for the upload returned %v, expected a timeout", err)
		}
	})
}

func TestInvalidOutputOfACredentialProcessIsNotInTheError(t *testing.T) {
	setVariables(t, mockEndpoint)
	target := openStore(t, "s3://bucket", mockEndpoint)
	target.bucket.client = s3.New(s3.Options{
		Credentials: aws.NewCredentialsCache(processcreds.NewProvider("echo SecretAccessKey=canary")),
	}, target.bucket.applySettings)
	if err := target.Probe(t.Context()); err == nil || strings.Contains(err.Error(), "canary") {
		t.Errorf("the probe returned %v, expected an error without the output of the process", err)
	}
}

func TestCreateWaitsWhileTheUploadQueueIsFull(t *testing.T) {
	var isDown atomic.Bool
	isDown.Store(true)
	runWithMockServer(t, func(*http.Request) (int, string, error) {
		if isDown.Load() {
			return http.StatusServiceUnavailable, "", nil
		}
		return http.StatusOK, "", nil
	}, func(t *testing.T, target *Store) {
		target.tracker = durability.NewTracker(durability.Limits{MaxBytes: 1 << 20, MaxSealedFiles: 2})
		for _, name := range []string{"a.log", "b.log"} {
			created, _ := spoolFile(t, target, name, []byte("line"))
			created.Complete()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := target.Create(ctx, "c.log"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Create returned %v, expected a timeout", err)
		}
		isDown.Store(false)
		kafkatest.RequireNoError(t, uploadFile(t, target, "c.log", []byte("line")))
	})
}
