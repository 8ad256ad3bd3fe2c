package test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type registryPair struct{ source, destination *kafkatest.Registry }

// startRegistries registers filler schemas at the destination, so that no id denotes the same schema on both sides.
func startRegistries(ctx context.Context) (r registryPair, err error) {
	if _, err := kafkatest.FetchRegistryArchive(ctx); err != nil {
		return r, err
	}
	var starting sync.WaitGroup
	var sourceErr error
	starting.Go(func() { r.source, sourceErr = kafkatest.StartRegistry(ctx) })
	r.destination, err = kafkatest.StartRegistry(ctx)
	for size := 1; size <= 60 && err == nil; size++ {
		_, err = r.destination.Register(ctx, "filler", kafkatest.Schema{Text: buildAvroSchema("Filler", size)})
	}
	starting.Wait()
	return r, errors.Join(sourceErr, err)
}

func (r registryPair) close() {
	for _, registry := range []*kafkatest.Registry{r.source, r.destination} {
		if registry != nil {
			registry.Close()
		}
	}
}

// useRegistries configures both registries, and the destination topic prefix "eu.".
func (f *fixture) useRegistries() registryPair {
	f.Helper()
	r, err := shared.registries()
	f.requireNoError(err)
	f.settings["source.registry.url"] = r.source.URL
	f.settings["destination.registry.url"] = r.destination.URL
	f.settings["destination.topic"] = "eu.{topic}"
	return r
}

func (f *fixture) registerSchema(registry *kafkatest.Registry, subject string, definition kafkatest.Schema) uint32 {
	f.Helper()
	id, err := registry.Register(f.newContext(), subject, definition)
	f.requireNoError(err)
	return id
}

// fetchSchema returns a version of subject. version is a number or "latest".
func (f *fixture) fetchSchema(registry *kafkatest.Registry, subject, version string) (found kafkatest.Schema) {
	f.Helper()
	f.requireNoError(
		registry.DoRequest(f.newContext(), http.MethodGet, "/subjects/"+subject+"/versions/"+version, nil, &found),
	)
	return found
}

func framePayload(id uint32, payload ...byte) []byte {
	return append(schema.AppendID(nil, id), payload...)
}

// registryGateway is a reverse proxy for a registry. It requires a client certificate and an authorized request.
type registryGateway struct {
	url    string
	isDown atomic.Bool
}

func (f *fixture) startRegistryGateway(
	side string, registry *kafkatest.Registry, isAuthorized func(*http.Request) bool,
) *registryGateway {
	backend, err := url.Parse(registry.URL)
	f.requireNoError(err)
	ca := testca.New()
	g := new(registryGateway)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		switch {
		case g.isDown.Load():
			http.NotFound(response, request) // like an ingress without a backend
		case !isAuthorized(request):
			http.Error(response,
				`{"error_code":401,"message":"no `+request.Header.Get("Authorization")+`"}`, http.StatusUnauthorized)
		default:
			httputil.NewSingleHostReverseProxy(backend).ServeHTTP(response, request)
		}
	}))
	serverCertificate := ca.Issue("registry", time.Hour, net.IPv4(127, 0, 0, 1))
	clientCertificate := ca.Issue("relay", time.Hour)
	pair, err := tls.X509KeyPair([]byte(serverCertificate.PEM()), []byte(serverCertificate.KeyPEM()))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{pair},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    x509.NewCertPool(),
	}
	if !server.TLS.ClientCAs.AppendCertsFromPEM([]byte(ca.PEM())) {
		err = errors.New("cannot parse the CA certificate")
	}
	f.requireNoError(err)
	server.StartTLS()
	f.Cleanup(server.Close)
	for key, value := range (settings{
		"url": server.URL, "tls.ca_file": f.createTempFile(ca.PEM()),
		"tls.cert_file": f.createTempFile(clientCertificate.PEM()),
		"tls.key_file":  f.createTempFile(clientCertificate.KeyPEM()),
	}) {
		f.settings[side+".registry."+key] = value
	}
	g.url = server.URL
	return g
}
