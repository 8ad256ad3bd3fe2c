package s3store

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/kafkarelay/kafka-relay/config"
)

// defaultEndpointRegion is what S3-compatible servers expect in a signature unless they are configured otherwise.
const defaultEndpointRegion = "us-east-1"

var (
	errObjectExists = errors.New("an object with the file's name exists already")
	errNoRegion     = errors.New("the bucket's region is unknown; set file.region or AWS_REGION")
	errNoETag       = errors.New("the response to PutObject has no ETag; check that the endpoint is an S3 server")
)

// object describes the content of one upload.
type object struct {
	key  string
	size int64
	// contentMD5 makes the server verify the body. Unlike the newer checksums, every S3-compatible server supports it.
	contentMD5 string
}

func newObject(key string, content io.ReaderAt, size int64) (object, error) {
	digest := md5.New()
	_, err := io.CopyN(digest, io.NewSectionReader(content, 0, size), size)
	return object{key: key, size: size, contentMD5: base64.StdEncoding.EncodeToString(digest.Sum(nil))}, err
}

// bucket is the client of one bucket. It is safe for concurrent use.
type bucket struct {
	name     string
	settings config.S3

	mutex  sync.Mutex
	client *s3.Client // nil until the first request
}

// loadClient reads the AWS SDK's environment variables and shared files at the first call.
func (b *bucket) loadClient(ctx context.Context) (*s3.Client, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.client != nil {
		return b.client, nil
	}
	awsConfig, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(b.settings.Region), awsconfig.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	client := s3.NewFromConfig(awsConfig, b.applySettings)
	if client.Options().Region == "" {
		return nil, errNoRegion
	}
	b.client = client
	return client, nil
}

func (b *bucket) applySettings(options *s3.Options) {
	if b.settings.Endpoint != "" {
		options.BaseEndpoint = &b.settings.Endpoint
	}
	if options.BaseEndpoint != nil {
		options.UsePathStyle = true
		if options.Region == "" {
			options.Region = defaultEndpointRegion
		}
	}
	// The caller retries, since it must know whether an attempt is the first.
	options.Retryer = aws.NopRetryer{}
	options.RetryMaxAttempts = 0
	// The signed Content-MD5 covers the body, so the SDK reads it only to send it.
	options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	options.APIOptions = append(options.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
}

// putObject makes one attempt, and never overwrites. Its errors omit the key, which can contain record data.
func (b *bucket) putObject(ctx context.Context, content object, body io.ReadSeeker) error {
	client, err := b.loadClient(ctx)
	if err != nil {
		return err
	}
	if _, err := client.Options().Credentials.Retrieve(ctx); err != nil {
		return fmt.Errorf("the AWS SDK found no credentials: %w", redactProcessOutput(err))
	}
	output, err := client.PutObject(ctx, &s3.PutObjectInput{
		Bucket:        &b.name,
		Key:           &content.key,
		Body:          body,
		ContentLength: &content.size,
		ContentMD5:    &content.contentMD5,
		IfNoneMatch:   new("*"),
	})
	if err == nil {
		if output.ETag == nil { // the SDK accepts any 2xx response, such as the login page of a proxy
			return errNoETag
		}
		return nil
	}
	response, hasResponse := errors.AsType[*awshttp.ResponseError](err)
	if hasResponse && response.HTTPStatusCode() == http.StatusPreconditionFailed {
		return errObjectExists
	}
	return fmt.Errorf("PutObject in bucket %s: %s", b.name, strings.ReplaceAll(describeError(err), content.key, "KEY"))
}

// redactProcessOutput replaces the error of a credential_process, in which the SDK quotes output that it cannot parse.
func redactProcessOutput(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("the profile's credential_process failed, or its output is invalid")
	}
	return err
}

// describeError omits the request's URL and id.
func describeError(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode() + ": " + apiErr.ErrorMessage()
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err.Error()
	}
	return redactProcessOutput(err).Error()
}
