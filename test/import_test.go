package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

// createKeytoolStores makes a JKS trust store, a JKS key store whose key has its own password, and one PKCS12 store
// with both the CA and the key. As in Kafka's documentation, the CA is its first entry.
func (f securedFixture) createKeytoolStores(directory string) {
	kafkatest.RequirePrograms(f, "keytool")
	client := f.cluster.ca.Issue("relay", time.Hour)
	f.writeFile(filepath.Join(directory, "client"), string(testca.EncodePKCS12("canary-input", client, client)))
	importCA := "-importcert -noprompt -alias ca -file " + f.cluster.caFile
	const importKey = "-importkeystore -srckeystore client -srcstorepass canary-input -srcalias 1"
	for _, arguments := range []string{
		importCA + " -keystore truststore.jks -storetype JKS -storepass canary-trust",
		importKey + " -destkeystore keystore.jks -deststoretype JKS" +
			" -deststorepass canary-store -destkeypass canary-key",
		importCA + " -keystore both.p12 -storetype PKCS12 -storepass canary-both",
		importKey + " -destkeystore both.p12 -deststorepass canary-both -destkeypass canary-both",
	} {
		keytool := exec.CommandContext(f.newContext(), "keytool",
			append(strings.Fields(arguments), "-J"+kafkatest.FastStartupJavaFlag)...)
		keytool.Dir = directory
		if output, err := keytool.CombinedOutput(); err != nil {
			f.Fatalf("keytool %s: %v: %s", arguments, err, output)
		}
	}
}

func TestImportedMirrorMakerFileRelaysWithKeytoolStores(t *testing.T) {
	f := newFixture(t, "franz").useSecuredCluster()
	directory := f.TempDir()
	f.createKeytoolStores(directory)
	properties := f.createTempFile(fmt.Sprintf(`
		clusters = east, west
		bootstrap.servers = %[1]s
		security.protocol = SSL
		east.ssl.truststore.location = %[2]s/truststore.jks
		east.ssl.keystore.location = %[2]s/keystore.jks
		east.ssl.keystore.password = canary-store
		east.ssl.key.password = canary-key
		west.ssl.truststore.location = %[2]s/both.p12
		west.ssl.truststore.password = canary-both
		west.ssl.keystore.location = %[2]s/both.p12
		west.ssl.keystore.password = canary-both
		east->west.enabled = true
		east->west.topics = %[3]s
		sync.topic.acls.enabled = false
		`, f.cluster.proxies[listenMutualTLS].Address, directory, f.topic))
	f.settings = settings{"http.address": "off"}
	f.startRelay(nil, "import", properties, "--output-directory", directory).assertExitCode(0)
	f.settings["config"] = filepath.Join(directory, "east-to-west.yaml")
	for _, client := range []string{"confluent", "franz"} {
		f.relayToEnd(settings{"client": client, "source.name": client, "source.group": f.topic + client})
		replica := *f.fixture
		replica.topic = client + "." + f.topic
		replica.assertExactCopy(f.stream.NewVerifier(500, nil))
	}
}
