package mirrormaker_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/mirrormaker"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

const plainFile = minimalFile + "a.security.protocol=SASL_PLAINTEXT\na.sasl.mechanism=PLAIN\n"

// loadCredentials writes the result for text into a directory, and reads the source's credentials from there.
func loadCredentials(t *testing.T, text string) *auth.Credentials {
	t.Helper()
	directory := filepath.Join(t.TempDir(), "relays")
	result := importText(t, text, mirrormaker.Options{SecretDirectory: directory})
	kafkatest.RequireNoError(t, result.WriteFiles(directory))
	cfg, errs := config.LoadFile(filepath.Join(directory, "a-to-b.yaml"))
	if errs != nil {
		t.Fatal(errs)
	}
	credentials, err := auth.NewCredentialProvider(cfg.Source.Connection, zap.NewNop()).LoadCredentials()
	kafkatest.RequireNoError(t, err)
	return credentials
}

// The properties syntax removes one level of backslashes, and JAAS another.
func TestJAASPasswordsAreDecodedAsInJava(t *testing.T) {
	for options, expected := range map[string]string{
		`password="canary a;b=c//d'#";`:               "canary a;b=c//d'#",
		`password='canary"';`:                         `canary"`,
		`password = canary-1.$_ ;`:                    "canary-1.$_",
		`password="canary\\"\\\\\\101\\t\\q";`:        "canary\"\\A\tq",
		`/* password="x" */ password="canary"; // ok`: "canary",
		`password="x" password="canary";`:             "canary",
		`password="canary\u00e9` + "\xf6\";":          "canaryéö",
	} {
		credentials := loadCredentials(t, plainFile+`a.sasl.jaas.config=x.M REQUIRED username="$user" `+options)
		if credentials.Username != "$user" || credentials.Password != expected {
			t.Errorf("%s gives %q and %q, expected %q", options, credentials.Username, credentials.Password, expected)
		}
	}
}

func TestSecretsBecomeReferences(t *testing.T) {
	const providers = "config.providers=e,d\n" +
		"config.providers.e.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n" +
		"config.providers.d.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n"
	fallback := config.Secret{Text: "KAFKA_A_SASL_PASSWORD"}
	for jaas, expected := range map[string]config.Secret{
		`M required username=u password="canary";`:              fallback,
		`M required username=u password="${canary}";`:           fallback,
		`M required username=u password="canary${e:SECRET}";`:   fallback,
		`M required username=u password="${e:SECRET}";`:         {Text: "SECRET"},
		`M required username=u password=${e:SECRET};`:           {Text: "SECRET"},
		`M required username=u password="${SECRET}";`:           {Text: "SECRET"},
		`M required username=u password="${d:/run/s:a}";`:       {File: "/run/s/a"},
		`M required username=u password="${file:/s:a.secret}";`: {Text: "KAFKA_A_SECRET"},
		`${file:/s:jaas}`: fallback,
		``:                fallback,
	} {
		result := importText(t, plainFile+providers+"a.sasl.jaas.config="+jaas, mirrormaker.Options{})
		actual := loadRelay(t, result).Source.SASL.Password
		if actual != expected {
			t.Errorf("%s gives the password %+v, expected %+v", jaas, actual, expected)
		}
		assertProperties(t, result.Omissions, "")
	}
}

func TestDifferentSecretsOfOneClusterGetDifferentFiles(t *testing.T) {
	text := plainFile + "b->a.enabled=true\na.sasl.jaas.config=M required username=u password=canary1;\n" +
		"a.producer.sasl.jaas.config=M required username=u password=canary2;"
	files := importText(t, text, mirrormaker.Options{SecretDirectory: "/run"}).Files
	if len(files) != 2 || files[0].Name == files[1].Name {
		t.Errorf("the files are %v, expected two with different names", files)
	}
}

func TestSecurityPropertiesBecomeSettings(t *testing.T) {
	for _, test := range []struct {
		lines    string // each gets the prefix a.
		expected settings
		omitted  string
	}{
		{
			"security.protocol=ssl\nssl.endpoint.identification.algorithm=\nssl.keystore.location=/k\n" +
				"ssl.keystore.password=canary1\nssl.key.password=canary2\nssl.cipher.suites=x",
			settings{"tls.verify": "chain", "tls.keystore_file": "/k", "tls.key_password": "(hidden)"},
			"a.ssl.cipher.suites",
		},
		{
			"security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location=/t\n" +
				"ssl.keystore.type=PEM\nssl.keystore.location=/k",
			settings{"tls.ca_file": "/t", "tls.cert_file": "/k", "tls.key_file": "/k"},
			"",
		},
		{"ssl.truststore.location=/t", settings{"tls.truststore_file": ""}, "a.ssl.truststore.location"},
		{
			"security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://t\n" +
				"sasl.jaas.config=M required clientId=c clientSecret=canary scope='x y' extension_pool=p other=canary;",
			settings{
				"sasl.oidc.token_url": "https://t", "sasl.oidc.client_id": "c", "sasl.oidc.scopes": "x, y",
				"sasl.oidc.extensions": "pool=p",
			},
			"a.sasl.jaas.config",
		},
		{
			"security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n" +
				"sasl.jaas.config=M required awsRoleArn='arn:r';\n" +
				"bootstrap.servers=b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098",
			settings{"sasl.mechanism": "AWS_MSK_IAM", "sasl.aws.region": "eu-west-1", "sasl.aws.role_arn": "arn:r"},
			"",
		},
	} {
		result := importText(t, minimalFile+"a."+strings.ReplaceAll(test.lines, "\n", "\na."), mirrormaker.Options{})
		expected := make(settings)
		for key, value := range test.expected {
			expected["source."+key] = value
		}
		assertSettings(t, result, expected)
		assertProperties(t, result.Omissions, test.omitted)
	}
}

func TestInlinePEMBecomesFiles(t *testing.T) {
	ca := testca.New()
	leaf := ca.Issue("relay", time.Hour)
	continueLines := func(text string) string { return strings.ReplaceAll(text, "\n", " \\\n") + "\n" }
	credentials := loadCredentials(t, minimalFile+"a.security.protocol=SSL\n"+
		"a.ssl.truststore.certificates="+continueLines(ca.PEM())+
		"a.ssl.keystore.certificate.chain="+continueLines(leaf.PEM()+ca.PEM())+
		"a.ssl.keystore.key="+continueLines(leaf.KeyPEM()))
	expected := auth.Certificates{CA: ca.PEM(), Certificate: leaf.PEM() + ca.PEM(), Key: leaf.KeyPEM()}
	if credentials.Certificates != expected {
		t.Error("the certificates differ from those in the properties")
	}
}

func TestWriteFilesIsPrivateAndOverwritesNothing(t *testing.T) {
	directory := t.TempDir()
	text := plainFile + "a.sasl.jaas.config=M required username=u password=canary;"
	result := importText(t, text, mirrormaker.Options{SecretDirectory: directory})
	kafkatest.RequireNoError(t, result.WriteFiles(directory))
	secretPath := filepath.Join(directory, result.Files[0].Name)
	if info, err := os.Stat(secretPath); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the secret's file is %v; error = %v", info, err)
	}
	kafkatest.RequireNoError(t, os.Remove(secretPath))
	err := result.WriteFiles(directory)
	if _, statErr := os.Stat(secretPath); !errors.Is(err, fs.ErrExist) || statErr == nil {
		t.Errorf("error = %v, expected that the existing YAML file prevents every write", err)
	}
}
