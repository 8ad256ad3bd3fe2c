package test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

func TestEveryAuthenticationMechanismWorksOnEachSide(t *testing.T) {
	t.Parallel()
	mechanisms := []string{"TLS", "mutual TLS", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"}
	for i, source := range mechanisms {
		destination := mechanisms[(i+2)%len(mechanisms)]
		t.Run(source+" to "+destination, func(t *testing.T) {
			runPerClient(t, func(plain *fixture) {
				f := plain.useSecuredCluster()
				f.grantAllACLs()
				f.applySettings("source", f.buildAuthSettings(source))
				f.applySettings("destination", f.buildAuthSettings(destination))
				f.runCheckConnect().assertExitCode(0)
				f.relayToEnd(nil)
				f.assertExactOutput(500)
			})
		})
	}
}

func TestWrongCredentialsAreReportedInOneLine(t *testing.T) {
	t.Parallel()
	otherCA := func(f securedFixture) string { return f.createTempFile(testca.New().PEM()) }
	for name, test := range map[string]struct {
		mechanism string
		change    func(securedFixture) settings
		expected  string // the settings that the error names, or the server's error
	}{
		"password": {
			"SCRAM-SHA-256", func(securedFixture) settings { return settings{"sasl.password": "canary-wrong"} },
			"RELAY_SOURCE_SASL_USERNAME",
		},
		"CA": {
			"TLS", func(f securedFixture) settings { return settings{"tls.ca_file": otherCA(f)} },
			"RELAY_SOURCE_TLS_CA_FILE",
		},
		"no CA": {
			"TLS", func(securedFixture) settings { return settings{"tls.ca_file": "", "tls.enabled": "true"} },
			"RELAY_SOURCE_TLS_CA_FILE",
		},
		"host name": {"TLS", func(f securedFixture) settings {
			return settings{
				"brokers":    strings.Replace(f.cluster.proxies[listenTLS].Address, "127.0.0.1", "localhost", 1),
				"properties": "{broker.address.family: v4}",
			}
		}, "RELAY_SOURCE_TLS_CA_FILE and RELAY_SOURCE_BROKERS"},
		"no client certificate": {
			"mutual TLS", func(securedFixture) settings { return settings{"tls.cert_file": "", "tls.key_file": ""} },
			"RELAY_SOURCE_TLS_CERT_FILE",
		},
		"no TLS": {
			"TLS", func(securedFixture) settings { return settings{"tls.ca_file": ""} },
			"RELAY_SOURCE_TLS_ENABLED",
		},
		"no SASL": {
			"TLS",
			func(f securedFixture) settings { return settings{"brokers": f.cluster.proxies[listenSASL].Address} },
			"RELAY_SOURCE_SASL_MECHANISM",
		},
		"mechanism": {
			"SCRAM-SHA-256", func(securedFixture) settings { return settings{"sasl.mechanism": "SCRAM-SHA-512"} },
			"RELAY_SOURCE_SASL_MECHANISM (",
		},
		"client secret": {"OAUTHBEARER", func(f securedFixture) settings {
			return settings{"sasl.oidc.client_secret_file": f.createTempFile("canary-wrong")}
		}, "401 invalid_client"},
		"token server's CA": {
			"OAUTHBEARER", func(f securedFixture) settings { return settings{"sasl.oidc.ca_file": otherCA(f)} },
			"RELAY_SOURCE_SASL_OIDC_CA_FILE",
		},
		"audience": {
			"OAUTHBEARER", func(securedFixture) settings { return settings{"sasl.oidc.audience": "other"} },
			"RELAY_SOURCE_SASL_*",
		},
		"AWS region": {
			"AWS_MSK_IAM", func(securedFixture) settings { return settings{"sasl.aws.region": "us-east-1"} },
			"RELAY_SOURCE_SASL_*",
		},
	} {
		t.Run(name, func(t *testing.T) {
			// librdkafka makes the first connection under both clients
			f := newFixture(t, "confluent").useSecuredCluster()
			f.binary = shared.stockBinary
			f.applySettings("source", f.buildAuthSettings(test.mechanism), test.change(f))
			f.applySettings("destination", f.buildAuthSettings("TLS"))
			quiet := settings{"log.level": "info"}
			check := f.startRelay(quiet, "check", "--connect")
			run := f.startRelay(quiet)
			debug := f.startRelay(nil)
			lines := findLines(check.assertExitCode(1).readMessages(), f.settings["source.brokers"])
			if len(lines) != 1 || !strings.Contains(lines[0], test.expected) {
				f.Errorf("check printed %q, expected one line with %q", lines, test.expected)
			}
			debug.waitForOutput(test.expected)
			run.waitForOutput(test.expected)
			_, readiness := run.fetchPath("/readyz")
			if !strings.Contains(readiness, test.expected) {
				f.Errorf("/readyz returns %q", readiness)
			}
			lines = slices.Concat(findLines(run.Output(), `"level":"error"`), findLines(run.Output(), `"level":"warn"`))
			if len(lines) != 1 {
				f.Errorf("the relay logged %d warnings and errors, expected 1", len(lines))
			}
		})
	}
}

func TestTLSVerifySkipsOnlyTheConfiguredChecks(t *testing.T) {
	runPerClient(t, func(plain *fixture) {
		f := plain.useSecuredCluster()
		otherHost := settings{
			"brokers":    strings.Replace(f.cluster.proxies[listenTLS].Address, "127.0.0.1", "localhost", 1),
			"tls.verify": "chain",
		}
		f.applySettings("source", f.buildAuthSettings("TLS"), otherHost)
		f.applySettings("destination", f.buildAuthSettings("TLS"), settings{"tls.ca_file": "", "tls.verify": "none"})
		f.relayToEnd(nil)
		f.startRelay(settings{"destination.tls.verify": "chain"}, "check", "--connect").
			assertExitCode(1).
			waitForOutput("RELAY_DESTINATION_TLS_CA_FILE")
	})
}

// assertRotationWorks calls change to rotate the credentials of a running relay and invalidate the old ones. It then
// forces new connections, and checks that the relay continues.
func (f securedFixture) assertRotationWorks(
	listener int, authSettings settings, change func(relay process, closeConnections func()),
) {
	f.grantAllACLs()
	authSettings["brokers"] = f.cluster.proxies[listener].Address
	f.applySettings("source", authSettings)
	f.applySettings("destination", authSettings)
	relay := f.startRelay(nil)
	f.waitForZeroLag()
	change(relay, f.cluster.proxies[listener].CloseConnections)
	relay.waitForOutput(logevent.CredentialsReloaded)
	f.cluster.proxies[listener].CloseConnections()
	ends, err := f.source.ListEndOffsets(f.newContext(), f.topic)
	f.requireNoError(err)
	f.produce(f.stream.Records(int(ends.Sum()), 1000))
	f.waitForZeroLag()
	for _, path := range []string{"/stats", "/metrics", "/readyz"} {
		_, body := relay.fetchPath(path)
		f.assertNoSecret(body)
	}
	relay.stopGracefully()
	f.assertExactOutput(1000)
}

func TestRotatedCertificateTakesEffect(t *testing.T) {
	runPerClient(t, func(plain *fixture) {
		f := plain.useSecuredCluster()
		f.binary = shared.stockBinary
		authSettings := f.buildAuthSettings("mutual TLS")
		writeCertificate := func(certificate *testca.Certificate) {
			f.writeFile(authSettings["tls.cert_file"], certificate.PEM())
			f.writeFile(authSettings["tls.key_file"], certificate.KeyPEM())
		}
		// The test revokes the first certificate, because one with a short lifetime could expire before startup.
		listener := f.selectListener(listenRotatingMutualTLS)
		firstCA := testca.New()
		first := firstCA.Issue("relay", time.Hour)
		f.setTruststore(listener, f.createTempFile(f.cluster.ca.PEM()+firstCA.PEM()))
		f.waitUntil(
			"the broker accepts the first certificate",
			func() bool { return f.performHandshake(listener, first) == nil },
		)
		writeCertificate(first)
		f.assertRotationWorks(listener, authSettings, func(relay process, _ func()) {
			second := f.cluster.ca.Issue("relay", time.Hour)
			writeCertificate(second)
			// Only a member that can still reach its coordinator leaves the group without duplicates.
			f.waitUntil("the relay has rejoined its group", func() bool {
				_, afterRestart, _ := strings.Cut(relay.Output(), logevent.ReadersRestarting)
				return strings.Contains(afterRestart, logevent.PartitionsAssigned)
			})
			f.setTruststore(listener, f.cluster.caFile)
			f.waitUntil("the broker accepts only the second certificate", func() bool {
				return f.performHandshake(listener, first) != nil && f.performHandshake(listener, second) == nil
			})
		})
	})
}

func TestRotatedPasswordTakesEffect(t *testing.T) {
	runPerClient(t, func(plain *fixture) {
		f := plain.useSecuredCluster()
		authSettings := f.buildAuthSettings("SCRAM-SHA-512")
		f.assertRotationWorks(
			f.selectListener(listenRotatingSASL),
			authSettings,
			func(relay process, closeConnections func()) {
				f.setPassword("canary-second")
				closeConnections() // the password file is updated later than the broker
				f.produce(f.stream.Records(500, 510))
				relay.waitForResponse("/readyz", http.StatusServiceUnavailable, "_SASL_PASSWORD")
				f.writeFile(authSettings["sasl.password_file"], "canary-second")
			},
		)
	})
}

func TestTokensAreRenewedWithARotatedClientSecret(t *testing.T) {
	runPerClient(t, func(plain *fixture) {
		f := plain.useSecuredCluster()
		authSettings := f.buildAuthSettings("OAUTHBEARER")
		tokens := f.cluster.tokens
		tokens.SetLifetime(f.topic, 6*time.Second)
		f.assertRotationWorks(f.selectListener(listenRotatingSASL+2), authSettings, func(process, func()) {
			tokens.SetSecret(f.topic, "canary-second")
			before := len(tokens.IssuedTokens(f.topic))
			f.writeFile(authSettings["sasl.oidc.client_secret_file"], "canary-second")
			f.waitUntil(
				"the tokens of the first secret have expired",
				func() bool { return len(tokens.IssuedTokens(f.topic)) >= before+6 },
			)
		})
	})
}

// parseACLResource converts a cell of the Resource column in docs/security.md.
func (f securedFixture) parseACLResource(cell string) (*kadm.ACLBuilder, kadm.ACLPattern) {
	f.Helper()
	acls := kadm.NewACLs()
	switch cell {
	case "Source topics":
		return acls.Topics(f.topic), kadm.ACLPatternLiteral
	case "Destination topics":
		return acls.Topics(f.topic + ".out"), kadm.ACLPatternLiteral
	case "Dead-letter topic":
		return acls.Topics(f.topic + ".dead"), kadm.ACLPatternLiteral
	case "Consumer group `source.group`":
		return acls.Groups(f.topic), kadm.ACLPatternLiteral
	case "Consumer group `<source.group>.replay`":
		return acls.Groups(f.topic + ".replay"), kadm.ACLPatternLiteral
	case "Topics with the prefix `_kafka-relay-lease-`":
		return acls.Topics("_kafka-relay-lease-"), kadm.ACLPatternPrefixed
	case "Consumer groups with the prefix `<source.group>.lease.`":
		return acls.Groups(f.topic + ".lease."), kadm.ACLPatternPrefixed
	case "Transactional ids with the prefix `<source.group>.lease.`":
		return acls.TransactionalIDs(f.topic + ".lease."), kadm.ACLPatternPrefixed
	case "State topic":
		return acls.Topics(syncstate.FormatTopicName(f.topic)), kadm.ACLPatternLiteral
	case "Synced consumer groups":
		return acls.Groups(f.topic + "-billing"), kadm.ACLPatternLiteral
	case "Cluster":
		return acls.Clusters(), kadm.ACLPatternLiteral
	}
	f.Fatalf("docs/security.md lists the unknown resource %q", cell)
	return nil, kadm.ACLPatternUnknown
}

// grantDocumentedACLs grants to user the rows of the tables in docs/security.md for which isExpected returns true.
func (f securedFixture) grantDocumentedACLs(user securedFixture, isExpected func(resource, purpose string) bool) {
	_, section, _ := strings.Cut(f.readFile("../docs/security.md"), "## ACLs")
	rowPattern := regexp.MustCompile(`(?m)^\| ([^|]+) \| ([A-Z][A-Za-z, ]+) \| (.*) \|$`)
	for _, row := range rowPattern.FindAllStringSubmatch(section, -1) {
		if row[1] == "Resource" || !isExpected(row[1], row[3]) {
			continue
		}
		for name := range strings.SplitSeq(row[2], ", ") {
			operation, err := kmsg.ParseACLOperation(name)
			f.requireNoError(err)
			acls, pattern := f.parseACLResource(row[1])
			user.grantACL(acls, pattern, operation)
		}
	}
}

func TestTheDocumentedACLsAreEnough(t *testing.T) {
	t.Parallel()
	grantDocumentedACLs := func(f securedFixture, isExpected func(purpose string) bool) {
		f.grantDocumentedACLs(f, func(_, purpose string) bool { return isExpected(purpose) })
		f.applySettings("source", f.buildAuthSettings("SCRAM-SHA-512"))
		f.applySettings("destination", f.buildAuthSettings("SCRAM-SHA-256"))
	}
	t.Run("always", func(t *testing.T) {
		runPerProtocol(t, func(plain *fixture) {
			f := plain.useSecuredCluster()
			grantDocumentedACLs(f, func(purpose string) bool { return purpose == "Always" })
			f.createTopic(f.destination, f.topic+".out", 2, nil)
			f.relayToEnd(nil).assertOutputLacks(authorizationFailed)
			f.assertExactOutput(500)
		})
	})
	t.Run("exactly once", func(t *testing.T) {
		runPerClient(t, func(plain *fixture) {
			f := plain.useSecuredCluster()
			grantDocumentedACLs(
				f,
				func(purpose string) bool { return purpose == "Always" || strings.Contains(purpose, "exactly_once") },
			)
			f.createTopic(f.destination, f.topic+".out", 2, nil)
			f.relayToEnd(settings{"guarantee": "exactly_once"}).assertOutputLacks(authorizationFailed)
			f.assertExactOutput(500)
		})
	})
	t.Run("all", func(t *testing.T) {
		runPerClient(t, func(plain *fixture) {
			f := plain.useSecuredCluster()
			otherPurposes := regexp.MustCompile("exactly_once|offsets|sync|failback")
			grantDocumentedACLs(f, func(purpose string) bool { return !otherPurposes.MatchString(purpose) })
			f.settings["dead_letter.topic"] = f.topic + ".dead"
			f.relayToEnd(buildFailureSettings(1))
			f.startRelay(nil, "replay").assertExitCode(0)
			f.expandTopic(f.source, 3)
			f.startRelay(settings{"source.refresh_interval": "500ms"}).waitForOutput(logevent.TopicExpanded)
			f.assertExactOutput(500)
		})
	})
}
