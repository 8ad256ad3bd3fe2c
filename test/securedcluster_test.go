package test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

// Every secret in these tests contains "canary", which must not appear in any output.
const (
	scramPassword = `canary "p,a=ss" $ö`
	plainPassword = "canary-plain"
	awsSecret     = "canary-made-up-aws-secret"
)

// The listeners of the secured cluster, in the order of its proxies.
const (
	listenTLS = iota
	listenMutualTLS
	listenSASL
	listenSASLWithoutTLS
	listenIAM
	// These have one listener per client and test, because the tests close their connections.
	listenRotatingMutualTLS
	listenRotatingSASL = listenRotatingMutualTLS + 2
	listenerCount      = listenRotatingSASL + 4
)

// securedCluster has a listener for each authentication mechanism, and denies every operation that no ACL allows. It is
// both source and destination.
type securedCluster struct {
	*kafkatest.Cluster
	proxies       []*kafkatest.FaultProxy
	ca            *testca.Certificate
	tokens        *testca.TokenServer
	tokenEndpoint *httptest.Server
	caFile        string
}

func startSecuredCluster(ctx context.Context, directory string) (_ *securedCluster, err error) {
	c := &securedCluster{ca: testca.New(), tokens: testca.NewTokenServer(), caFile: filepath.Join(directory, "ca.pem")}
	server := c.ca.Issue("broker", time.Hour, net.IPv4(127, 0, 0, 1))
	for name, text := range map[string]string{
		"ca.pem": c.ca.PEM(), "broker.pem": server.KeyPEM() + server.PEM(), "keys.json": c.tokens.KeySet(),
	} {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	jars, err := kafkatest.FetchBrokerJars(ctx)
	if err != nil {
		return nil, err
	}
	javac := exec.CommandContext(ctx,
		"javac", "-proc:none", "-cp", filepath.Join(jars, "*"), "-d", directory, "testdata/IamValidator.java")
	if output, err := javac.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	if c.Cluster, err = kafkatest.StartCluster(ctx, buildSecuredOptions(directory)); err != nil {
		return nil, err
	}
	for range listenerCount {
		c.proxies = append(c.proxies, <-c.Proxies)
	}
	pair, err := tls.X509KeyPair([]byte(server.PEM()), []byte(server.KeyPEM()))
	c.tokenEndpoint = httptest.NewUnstartedServer(c.tokens)
	c.tokenEndpoint.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	c.tokenEndpoint.Config.ErrorLog = log.New(io.Discard, "", 0)
	c.tokenEndpoint.StartTLS()
	return c, err
}

func buildSecuredOptions(directory string) kafkatest.Options {
	const security = "org.apache.kafka.common.security."
	keys := "file://" + filepath.Join(directory, "keys.json")
	options := kafkatest.Options{
		ClassPath: []string{directory},
		JavaFlags: []string{
			kafkatest.FastStartupJavaFlag,
			"-Diam.secret=" + awsSecret,
			"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + keys,
		},
		Settings: settings{
			"authorizer.class.name":     "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"broker.session.timeout.ms": sharedBrokerSessionMillis,
			"super.users":               "User:ANONYMOUS;User:CN=relay;User:plain;User:iam",
			"ssl.keystore.type":         "PEM", "ssl.keystore.location": filepath.Join(directory, "broker.pem"),
			"ssl.truststore.type": "PEM", "ssl.truststore.location": filepath.Join(directory, "ca.pem"),
			"sasl.oauthbearer.jwks.endpoint.url": keys, "sasl.oauthbearer.clock.skew.seconds": "0",
			"sasl.oauthbearer.expected.audience": "kafka", "sasl.oauthbearer.expected.issuer": "tests",
			"connections.max.reauth.ms": "3600000", // so that a session ends with its token
		},
	}
	for proxy := range listenerCount {
		set := func(name, value string) {
			options.Settings[fmt.Sprintf("listener.name.link%d.%s", proxy, name)] = value
		}
		protocol := "SASL_SSL"
		switch proxy {
		case listenTLS:
			protocol = "SSL"
		case listenMutualTLS, listenRotatingMutualTLS, listenRotatingMutualTLS + 1:
			protocol = "SSL"
			set("ssl.client.auth", "required")
		case listenSASLWithoutTLS:
			protocol = "SASL_PLAINTEXT"
			set("sasl.enabled.mechanisms", "SCRAM-SHA-256")
		case listenIAM:
			set("sasl.enabled.mechanisms", "OAUTHBEARER")
			set("oauthbearer.sasl.server.callback.handler.class", "IamValidator")
		default:
			set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER")
			set("oauthbearer.sasl.server.callback.handler.class",
				security+"oauthbearer.OAuthBearerValidatorCallbackHandler")
		}
		set("plain.sasl.jaas.config", security+`plain.PlainLoginModule required user_plain="`+plainPassword+`";`)
		set("scram-sha-256.sasl.jaas.config", security+"scram.ScramLoginModule required;")
		set("scram-sha-512.sasl.jaas.config", security+"scram.ScramLoginModule required;")
		set("oauthbearer.sasl.jaas.config", security+"oauthbearer.OAuthBearerLoginModule required;")
		options.ProxyProtocols = append(options.ProxyProtocols, protocol)
	}
	return options
}

func (c *securedCluster) close() {
	c.tokenEndpoint.Close()
	c.Close()
}

// securedFixture is a fixture on the secured cluster. Its relays log at debug level and must print no secret.
type securedFixture struct {
	*fixture
	cluster *securedCluster
	stream  history.Stream
}

func (f *fixture) useSecuredCluster() securedFixture {
	kafkatest.RequirePrograms(f, "javac")
	cluster, err := shared.secured()
	f.requireNoError(err)
	f.source = cluster.Cluster
	f.destination = cluster.Cluster
	f.settings["destination.topic"] = f.topic + ".out"
	f.settings["log.level"] = "debug"
	// The AWS SDK must find these credentials and no others.
	f.environment = settings{
		"AWS_ACCESS_KEY_ID": "MADEUP", "AWS_SECRET_ACCESS_KEY": awsSecret, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
	f.secrets = func() []string {
		return append([]string{"canary", "PRIVATE KEY"}, cluster.tokens.IssuedTokens(f.topic)...)
	}
	return securedFixture{f, cluster, f.createSourceWithStream(history.Stream{Partitions: 2}, 500)}
}

// setPassword creates a SCRAM user with the fixture's topic name, or changes its password.
func (f securedFixture) setPassword(password string) {
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		results, err := f.source.Admin.AlterUserSCRAMs(
			f.newContext(),
			nil,
			[]kadm.UpsertSCRAM{{User: f.topic, Mechanism: mechanism, Iterations: 4096, Password: password}},
		)
		f.requireNoError(err)
		f.requireNoError(results.Error())
	}
	// The controller has responded, but the broker applies the change asynchronously. It applies changes in order, so
	// the credentials are in effect once a later ACL is.
	f.createACL(
		f.source,
		kadm.NewACLs().
			Topics(rand.Text()).
			ResourcePatternType(kadm.ACLPatternLiteral).
			Allow("User:"+f.topic).
			AllowHosts("*").
			Operations(kadm.OpDescribe),
	)
}

// grantACL allows one operation to the user with the fixture's topic name.
func (f securedFixture) grantACL(acls *kadm.ACLBuilder, pattern kadm.ACLPattern, operation kadm.ACLOperation) {
	acls.ResourcePatternType(pattern).Allow("User:" + f.topic).AllowHosts("*").Operations(operation)
	f.createACL(f.source, acls)
}

func (f securedFixture) grantAllACLs() {
	f.grantACL(kadm.NewACLs().Topics(f.topic), kadm.ACLPatternPrefixed, kadm.OpAll)
	f.grantACL(kadm.NewACLs().Groups(f.topic), kadm.ACLPatternPrefixed, kadm.OpAll)
}

// buildAuthSettings returns the settings for mechanism. Their keys lack the "source." or "destination." prefix.
func (f securedFixture) buildAuthSettings(mechanism string) settings {
	at := func(listener int) string { return f.cluster.proxies[listener].Address }
	ca := f.cluster.caFile
	switch mechanism {
	case "TLS":
		return settings{"brokers": at(listenTLS), "tls.ca_file": ca}
	case "mutual TLS":
		certificate := f.cluster.ca.Issue("relay", time.Hour)
		return settings{
			"brokers":       at(listenMutualTLS),
			"tls.ca_file":   ca,
			"tls.cert_file": f.createTempFile(certificate.PEM()),
			"tls.key_file":  f.createTempFile(certificate.KeyPEM()),
		}
	case "PLAIN":
		return settings{
			"brokers":        at(listenSASL),
			"tls.ca_file":    ca,
			"sasl.mechanism": mechanism,
			"sasl.username":  "plain",
			"sasl.password":  plainPassword,
		}
	case "SCRAM-SHA-256":
		f.setPassword(scramPassword)
		return settings{
			"brokers":        at(listenSASLWithoutTLS),
			"sasl.mechanism": mechanism,
			"sasl.username":  f.topic,
			"sasl.password":  scramPassword,
		}
	case "SCRAM-SHA-512":
		f.setPassword(scramPassword)
		return settings{
			"brokers":            at(listenSASL),
			"tls.ca_file":        ca,
			"sasl.mechanism":     mechanism,
			"sasl.username":      f.topic,
			"sasl.password_file": f.createTempFile(scramPassword + "\r\n"),
		}
	case "OAUTHBEARER":
		f.cluster.tokens.SetSecret(f.topic, "canary-first")
		return settings{
			"brokers": at(
				listenSASL,
			),
			"tls.ca_file":                  ca,
			"sasl.mechanism":               mechanism,
			"sasl.oidc.token_url":          f.cluster.tokenEndpoint.URL,
			"sasl.oidc.ca_file":            ca,
			"sasl.oidc.client_id":          f.topic,
			"sasl.oidc.client_secret_file": f.createTempFile("canary-first"),
			"sasl.oidc.audience":           "kafka",
			"sasl.oidc.scopes":             "read, write",
			"sasl.oidc.extensions":         "logicalCluster=lkc-1",
		}
	}
	return settings{
		"brokers":         at(listenIAM),
		"tls.ca_file":     ca,
		"sasl.mechanism":  mechanism,
		"sasl.aws.region": "eu-west-1",
	}
}

// applySettings sets the keys of layers under side. Later layers override earlier ones.
func (f securedFixture) applySettings(side string, layers ...settings) {
	for _, layer := range layers {
		for key, value := range layer {
			f.settings[side+"."+key] = value
		}
	}
}

func (f securedFixture) assertExactOutput(recordCount int) {
	f.Helper()
	output := *f.fixture
	output.topic += ".out"
	output.assertExactCopy(f.stream.NewVerifier(recordCount, nil))
}

// selectListener returns the client's own listener from the pair that starts at first.
func (f securedFixture) selectListener(first int) int {
	if f.client == "franz" {
		return first + 1
	}
	return first
}

// setTruststore makes a listener trust the CAs in the PEM file at path. The broker applies it asynchronously.
func (f securedFixture) setTruststore(listener int, path string) {
	f.Helper()
	change := kadm.AlterConfig{
		Name:  fmt.Sprintf("listener.name.link%d.ssl.truststore.location", listener),
		Value: &path,
	}
	responses, err := f.source.Admin.AlterBrokerConfigs(f.newContext(), []kadm.AlterConfig{change}, 1)
	f.requireNoError(err)
	f.requireNoError(responses[0].Err)
}

// performHandshake connects to a listener with a client certificate.
func (f securedFixture) performHandshake(listener int, certificate *testca.Certificate) error {
	pair, err := tls.X509KeyPair([]byte(certificate.PEM()), []byte(certificate.KeyPEM()))
	f.requireNoError(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(f.cluster.ca.PEM()))
	// Under TLS 1.3 the client's handshake ends before the server has checked the certificate.
	dialer := tls.Dialer{
		Config: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, MaxVersion: tls.VersionTLS12},
	}
	connection, err := dialer.DialContext(f.newContext(), "tcp", f.cluster.proxies[listener].Address)
	if err != nil {
		return err
	}
	return connection.Close()
}
