package auth

import (
	"crypto/tls"
	"net/http"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
)

// NewHTTPClient returns a client with one connection pool that authenticates to a Schema Registry
// with the current credentials.
func (p *CredentialProvider) NewHTTPClient() *http.Client {
	const requestTimeout = 10 * time.Second
	return &http.Client{
		CheckRedirect: rejectRedirect,
		Timeout:       requestTimeout,
		Transport:     &registryTransport{provider: p},
	}
}

// registryTransport authenticates requests, and replaces its pool when a certificate changes.
type registryTransport struct {
	provider *CredentialProvider

	mutex        sync.Mutex
	pool         *http.Transport
	certificates Certificates // that pool was built with
}

func (t *registryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	const maxResponseBytes = 8 << 20
	credentials, err := t.provider.LoadCredentials()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	mechanism := t.provider.SASL.Mechanism
	if mechanism == config.MechanismPlain {
		request.SetBasicAuth(credentials.Username, credentials.Password)
	} else if mechanism.UsesToken() {
		if err := t.provider.addToken(request); err != nil {
			return nil, err
		}
	}
	response, err := t.getPool(credentials).RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}

func (t *registryTransport) getPool(credentials *Credentials) *http.Transport {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.pool != nil && t.certificates == credentials.Certificates {
		return t.pool
	}
	if t.pool != nil {
		t.pool.CloseIdleConnections()
	}
	t.certificates = credentials.Certificates
	t.pool = newTransport(credentials.TLS)
	t.pool.MaxIdleConnsPerHost = 16
	t.pool.IdleConnTimeout = time.Minute
	return t.pool
}

func (p *CredentialProvider) addToken(request *http.Request) error {
	token, err := p.AcquireToken(request.Context())
	request.Header.Set("Authorization", "Bearer "+token.Value)
	// Confluent Cloud's registry expects as headers the values that its brokers expect as SASL extensions.
	headers := map[string]string{"logicalCluster": "Target-Sr-Cluster", "identityPoolId": "Confluent-Identity-Pool-Id"}
	for extension, header := range headers {
		if value, found := p.Extensions()[extension]; found {
			request.Header.Set(header, value)
		}
	}
	return err
}

func newTransport(tlsConfig *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: tlsConfig.Clone(),
		IdleConnTimeout: time.Minute, // nothing else closes the connections of a client that a reload has replaced
	}
}

// rejectRedirect keeps credentials from being sent to another address.
func rejectRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
