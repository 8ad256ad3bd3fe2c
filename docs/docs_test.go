package docs_test

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

// readFiles returns the text of each file in the repository that has the extension, by path.
func readFiles(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := make(map[string]string)
	kafkatest.RequireNoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == extension {
			var text []byte
			text, err = os.ReadFile(path)
			texts[path] = string(text)
		}
		return err
	}))
	return texts
}

func TestReferenceListsEverySetting(t *testing.T) {
	table := "<!-- settings: written by make docs -->\n" +
		"| Key | Default | A change needs | Meaning |\n|---|---|---|---|\n"
	defaults := config.Default()
	for _, setting := range defaults.DescribeSettings() {
		if setting.Help == "" {
			continue
		}
		if setting.Value != "" {
			setting.Value = "`" + setting.Value + "`"
		}
		defaultText := cmp.Or(setting.DefaultText, setting.Value)
		change := "reload"
		if setting.NeedsRestart {
			change = "restart"
		}
		table += "| `" + setting.Key + "` | " + defaultText + " | " + change + " | " + setting.Help + " |\n"
	}
	page := readFiles(t, ".md")["../docs/configuration.md"]
	generated := regexp.MustCompile(`(?s)<!-- settings.*<!-- end of settings`)
	updated := generated.ReplaceAllLiteralString(page, table+"<!-- end of settings")
	if os.Getenv("UPDATE_DOCS") != "" {
		kafkatest.RequireNoError(t, os.WriteFile("configuration.md", []byte(updated), 0o600))
	} else if updated != page || !strings.Contains(page, table) {
		t.Error("docs/configuration.md is out of date; run make docs")
	}
}

func TestLinksPathsAndTestNamesExist(t *testing.T) {
	pages := readFiles(t, ".md")
	sources := readGoSources(t)
	for page, text := range pages {
		// Remove code blocks, in which a generic call looks like a link.
		prose := regexp.MustCompile("(?ms)^```.*?^```").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(prose, -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(link[2], "-", "[ ,-]+") + `$`)
			if _, err := os.Stat(target); err != nil || link[2] != "" && !heading.MatchString(pages[target]) {
				t.Errorf("%s has a broken link: %s", page, link[0])
			}
		}
		pathPattern := regexp.MustCompile("`((?:cmd|deploy|relay|internal|transform|bench)/[\\w/.-]*)`")
		for _, path := range pathPattern.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat("../" + path[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
		for _, name := range regexp.MustCompile("`((?:Test|Benchmark|Fuzz)\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(sources, "func "+name[1]+"(") {
				t.Errorf("%s names %s, which does not exist", page, name[1])
			}
		}
	}
}

func collapseWhitespace(text string) string { return strings.Join(strings.Fields(text), " ") }

func readGoSources(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for _, text := range readFiles(t, ".go") {
		all.WriteString(collapseWhitespace(text))
	}
	return all.String()
}

func newRequiredVariables() map[string]string {
	return map[string]string{
		"RELAY_SOURCE_BROKERS": "a:1", "RELAY_SOURCE_TOPICS": "t", "RELAY_SOURCE_GROUP": "g",
		"RELAY_DESTINATION_BROKERS": "b:2",
	}
}

func TestExamplesWork(t *testing.T) {
	binary, err := kafkatest.BuildBinary(t.Context(), t.TempDir(), "cmd/kafka-relay")
	kafkatest.RequireNoError(t, err)
	sources := readGoSources(t)
	for page, text := range readFiles(t, ".md") {
		for _, block := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			t.Run(filepath.Base(page), func(t *testing.T) {
				for name, value := range newRequiredVariables() {
					t.Setenv(name, value)
				}
				if strings.Contains(strings.ToLower(block[2]), "destinations") {
					t.Setenv("RELAY_DESTINATION_BROKERS", "")
				}
				if strings.Contains(strings.ToLower(block[2]), "position_file") {
					t.Setenv("RELAY_SOURCE_BROKERS", "")
					t.Setenv("RELAY_SOURCE_TOPICS", "")
				}
				example := block[2]
				switch block[1] {
				case "yaml":
					checkYAMLExample(t, example)
				case "sh":
					dryRunShellExample(t, binary, example)
				case "go", "json":
					if !strings.Contains(sources, collapseWhitespace(example)) {
						t.Errorf("this is not taken from tested code:\n%s", example)
					}
				case "text":
				default:
					t.Errorf("there is no check for examples in %q", block[1])
				}
			})
		}
	}
}

// checkYAMLExample accepts settings, a file of test cases, or steps with "# before" and "# after" records.
func checkYAMLExample(t *testing.T, example string) {
	t.Helper()
	directory := t.TempDir()
	writeFile := func(name, text string) string {
		path := filepath.Join(directory, name)
		kafkatest.RequireNoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	ca := testca.New()
	certificate := ca.Issue("relay", time.Hour)
	for name, text := range map[string]string{
		"pepper": "example\n", "password": "made-up", "ca.pem": ca.PEM(),
		"relay.pem": certificate.PEM(), "relay.key": certificate.KeyPEM(),
		"truststore.jks": string(testca.EncodeJKS("made-up", "", []*testca.Certificate{ca})),
		"keystore.p12":   string(testca.EncodePKCS12("made-up", certificate, certificate)),
	} {
		example = strings.ReplaceAll(example, "/run/secrets/"+name, writeFile(name, text))
	}
	example = strings.ReplaceAll(example, "/etc/tables/", "../examples/lookup-tables/")
	switch {
	case strings.HasPrefix(example, "- "):
		cases := "\ncases:"
		for _, text := range strings.Split(example, "# before ")[1:] {
			records := strings.Split(text, "# after ")
			outputs := "{" + strings.Join(records[1:], "}, {") + "}"
			outputs = strings.Replace(collapseWhitespace(outputs), "{ nothing }", "", 1)
			cases += "\n- " + collapseWhitespace("{input: {"+records[0]+"}, output: ["+outputs+"]}")
		}
		assertCommandSucceeds(t, "test", writeFile("cases.yaml", "transforms:\n"+example+cases))
	case strings.Contains(example, "\ncases:"):
		examples := readFiles(t, ".yaml")
		tested := examples["../examples/masked-sample/cases.yaml"] + examples["../examples/avro-masking/cases.yaml"]
		if !strings.Contains(tested, example) {
			t.Errorf("this is not taken from the tested example:\n%s", example)
		}
	default:
		assertCommandSucceeds(t, "check", "--config", writeFile("relay.yaml", example))
	}
}

// listPlugins returns the plug-ins that the examples use.
func listPlugins() []cli.Plugin {
	return []cli.Plugin{
		sink.Define("webhook", struct{ URL string }{}, nil),
		transform.Each("prefix_key", nil),
		transform.Define("add_region", struct{ Header string }{}, nil),
	}
}

func assertCommandSucceeds(t *testing.T, arguments ...string) {
	t.Helper()
	var out strings.Builder
	if cli.Execute(t.Context(), arguments, nil, &out, &out, listPlugins()...) != 0 {
		t.Error(out.String())
	}
}

// dryRunShellExample runs a shell example, with stubs that only validate the commands that would use the network.
func dryRunShellExample(t *testing.T, binary, example string) {
	t.Helper()
	if strings.Contains(example, "helm ") {
		kafkatest.RequirePrograms(t, "helm")
	}
	const stubs = `set -e
		kafka-relay() {
			if [[ $1 == test || $* == *--stdin* ]]; then
				"$BINARY" "$@"
			else
				"$BINARY" "$@" --help && "$BINARY" check
			fi
		}
		make() { command make --dry-run "$@" >/dev/null; }
		go() { command go list "${@: -1}" >/dev/null; }
		helm() { [[ $1 == install ]] && command helm template "${@:2}" >/dev/null; }
		docker() {
			[[ $1 == compose && ${@: -1} =~ ^([a-z]+)= ]] && grep -q "^  ${BASH_REMATCH[1]}:" docker-compose.yml
		}
	`
	shell := exec.CommandContext(t.Context(), "bash", "-c", stubs+example)
	shell.Dir = ".."
	shell.Env = append(os.Environ(), "BINARY="+binary)
	if output, err := shell.CombinedOutput(); err != nil {
		t.Errorf("%s\n%v: %s", example, err, output)
	}
}

func TestComposeFileGivesTheRelayValidSettings(t *testing.T) {
	var compose struct {
		Services map[string]struct{ Environment map[string]string }
	}
	kafkatest.RequireNoError(t, yaml.Unmarshal([]byte(readFiles(t, ".yml")["../docker-compose.yml"]), &compose))
	for name, value := range compose.Services["relay"].Environment {
		t.Setenv(name, regexp.MustCompile(`^\$\{\w+:\+(.*)\}$`).ReplaceAllString(value, "$1"))
	}
	assertCommandSucceeds(t, "check")
}
