package auth_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

// setUpStores returns a connection that reads the files truststore, keystore and password, and a function that writes
// one of them.
func setUpStores(t *testing.T) (config.Connection, func(name string, data []byte)) {
	t.Helper()
	directory := t.TempDir()
	password := config.Secret{File: filepath.Join(directory, "password")}
	connection := config.Default().Source.Connection
	connection.TLS.TrustStore = config.Store{File: filepath.Join(directory, "truststore"), Password: password}
	connection.TLS.KeyStore = config.Store{File: filepath.Join(directory, "keystore"), Password: password}
	return connection, func(name string, data []byte) {
		kafkatest.RequireNoError(t, os.WriteFile(filepath.Join(directory, name), data, 0o600))
	}
}

func TestRotatedStoresTakeEffectOnceTheirPasswordMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connection, writeFile := setUpStores(t)
		provider := auth.NewCredentialProvider(connection, zap.NewNop())
		writeStores := func(password string) auth.Certificates {
			ca := testca.New()
			leaf := ca.Issue("relay", time.Hour)
			writeFile("truststore", testca.EncodeJKS(password, "", []*testca.Certificate{ca}))
			writeFile("keystore", testca.EncodePKCS12(password, leaf, leaf))
			return auth.Certificates{CA: ca.PEM(), Certificate: leaf.PEM(), Key: leaf.KeyPEM()}
		}
		assertCertificates := func(step string, expected auth.Certificates) {
			time.Sleep(auth.ReloadInterval)
			if actual, err := provider.LoadCredentials(); err != nil || actual.Certificates != expected {
				t.Fatalf("%s: the wrong certificates are in use; error = %v", step, err)
			}
		}
		writeFile("password", []byte("first\n"))
		assertCertificates("initial stores", writeStores("first"))
		second := writeStores("first")
		assertCertificates("new stores", second)
		third := writeStores("third")
		assertCertificates("new stores with an outdated password", second)
		writeFile("password", []byte("third\n"))
		assertCertificates("new password", third)
	})
}

func TestInvalidStoresNameTheSettingToChange(t *testing.T) {
	ca := testca.New()
	leaf := ca.Issue("relay", time.Hour)
	chain := []*testca.Certificate{leaf}
	for _, test := range []struct {
		file                   string
		data                   []byte
		expectedKey, adviceKey string
	}{
		{"truststore", testca.EncodePKCS12("other", nil, ca), "tls.truststore_file", "tls.truststore_password"},
		{"truststore", []byte(ca.PEM()), "tls.truststore_file", "tls.ca_file"},
		{"keystore", testca.EncodeJKS("other", "other", nil, chain), "tls.keystore_file", "tls.keystore_password"},
		{"keystore", testca.EncodeJKS("canary", "other", nil, chain), "tls.keystore_file", "tls.key_password"},
		{"keystore", []byte(leaf.KeyPEM()), "tls.keystore_file", "tls.cert_file"},
	} {
		connection, writeFile := setUpStores(t)
		writeFile("password", []byte("canary"))
		writeFile("truststore", testca.EncodePKCS12("canary", nil, ca))
		writeFile("keystore", testca.EncodePKCS12("canary", leaf, leaf))
		writeFile(test.file, test.data)
		errs := auth.ValidateFiles(connection)
		if len(errs) != 1 || errs[0].Key != test.expectedKey || strings.Contains(errs[0].Message, "canary") ||
			!strings.Contains(errs[0].Message, connection.EnvVariable(test.adviceKey)) {
			t.Errorf("errors = %v, expected one for %s that names %s", errs, test.expectedKey, test.adviceKey)
		}
	}
}
