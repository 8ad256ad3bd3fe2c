package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestImportWritesSettingsThatPassCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile := func(name, text string) { kafkatest.RequireNoError(t, os.WriteFile(name, []byte(text), 0o600)) }
	const text = "clusters=a,b\na.bootstrap.servers=a:1\nb.bootstrap.servers=b:1\na->b.enabled=true\ntasks.max=4\n" +
		"a.security.protocol=SASL_SSL\na.sasl.mechanism=PLAIN\n" +
		"a.sasl.jaas.config=M required username=u password=canary;\n"
	writeFile("mm2.properties", text)
	assertRun(t, "import mm2.properties", 0, "tasks.max", "KAFKA_A_SASL_PASSWORD")

	var stdout, stderr strings.Builder
	cli.Execute(t.Context(), []string{"import", "mm2.properties"}, nil, &stdout, &stderr)
	writeFile("relay.yaml", stdout.String())
	assertRun(t, "check --config relay.yaml", 2, "KAFKA_A_SASL_PASSWORD")
	t.Setenv("KAFKA_A_SASL_PASSWORD", "canary")
	assertRun(t, "check --config relay.yaml", 0)

	writeFile("mm2.properties", text+"b->a.enabled=true\n")
	assertRun(t, "import mm2.properties --output-directory relays", 0, "a-to-b.yaml", "b-to-a.yaml")
	assertRun(t, "check --config "+filepath.Join("relays", "b-to-a.yaml"), 0)
	assertRun(t, "import mm2.properties --output-directory relays", 2)
	assertRun(t, "import mm2.properties --flow a->c", 2, "b->a")
	assertRun(t, "import absent.properties", 2, "absent.properties")

	writeFile("mm2.properties", text+"a->b.transforms=mask\n")
	assertRun(t, "import mm2.properties", 1, "a->b.transforms", "paused: true")
}
