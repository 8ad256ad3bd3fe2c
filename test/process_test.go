package test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	// canary marks record data and secrets, which must not appear in any output.
	canary = "canary"
	// authorizationFailed is in both client libraries' texts for every *_AUTHORIZATION_FAILED error code.
	authorizationFailed = "authorization failed"
)

// The values of the STATE column of check --connect.
const (
	topicExists  = "exists"
	topicMissing = "would be created"
)

// process is a running relay.
type process struct {
	*kafkatest.Process
	fixture *fixture
}

func (f *fixture) startRelay(extra settings, arguments ...string) process {
	f.Helper()
	variables := map[string]string{"GORACE": "halt_on_error=1 atexit_sleep_ms=0"}
	maps.Copy(variables, f.environment)
	for _, layer := range []settings{f.settings, extra} {
		for key, value := range layer {
			variables[config.EnvVariable(key)] = value
		}
	}
	started, err := kafkatest.StartProcess(variables, f.binary, arguments...)
	f.requireNoError(err)
	f.Cleanup(func() {
		started.Kill()
		f.assertNoSecret(started.Output())
		output := started.Output()
		if f.Failed() || strings.Contains(output, "DATA RACE") {
			f.Errorf("a relay printed:\n%s", output[max(len(output)-8000, 0):])
		}
	})
	return process{started, f}
}

func (f *fixture) startProgram(program string, arguments ...string) *kafkatest.Process {
	started, err := kafkatest.StartProcess(nil, program, arguments...)
	f.requireNoError(err)
	f.Cleanup(func() {
		started.Kill()
		if f.Failed() {
			output := started.Output()
			f.Logf("%s printed:\n%s", program, output[max(len(output)-3000, 0):])
		}
	})
	return started
}

// relayToEnd runs a relay with stop_at_end, which must succeed.
func (f *fixture) relayToEnd(extra settings) process {
	f.Helper()
	all := settings{"stop_at_end": "true"}
	maps.Copy(all, extra)
	return f.startRelay(all).assertExitCode(0)
}

// assertRejected expects exit code 2 and a line with all of values, from both a run and check --connect.
func (f *fixture) assertRejected(extra settings, values ...string) {
	f.Helper()
	all := settings{"stop_at_end": "true"}
	maps.Copy(all, extra)
	f.startRelay(all).assertExitCode(2).waitForLine(values...)
	f.startRelay(all, "check", "--connect").assertExitCode(2).waitForLine(values...)
}

func (p process) assertExitCode(expected int) process {
	p.fixture.Helper()
	code, err := p.Wait(p.fixture.newContext())
	p.fixture.requireNoError(err)
	if code != expected {
		p.fixture.Fatalf("exit code = %d, expected %d", code, expected)
	}
	return p
}

// stopGracefully sends SIGTERM, after which the relay must exit 0.
func (p process) stopGracefully() {
	p.fixture.Helper()
	p.Signal(syscall.SIGTERM)
	p.assertExitCode(0)
}

func (f *fixture) assertNoSecret(output string) {
	f.Helper()
	if f.secrets != nil &&
		slices.ContainsFunc(f.secrets(), func(secret string) bool { return strings.Contains(output, secret) }) {
		f.Error("a relay's output contains a secret")
	}
}

// decodeJSONOutput decodes the JSON that a command has printed after any progress lines.
func (p process) decodeJSONOutput(into any) {
	p.fixture.Helper()
	output := p.Output()
	p.fixture.requireNoError(
		json.Unmarshal([]byte(output[max(strings.Index(output, "\n{"), strings.Index(output, "\n["), 0):]), into),
	)
}

func (p process) waitForHTTPAddress() string {
	p.waitForOutput(logevent.HTTPServerStarted)
	return p.FindHTTPAddress()
}

func (f *fixture) fetchURL(url string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(f.Context(), http.MethodGet, url, nil)
	f.requireNoError(err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (p process) fetchPath(path string) (status int, body string) {
	p.fixture.Helper()
	status, body, err := p.fixture.fetchURL("http://" + p.waitForHTTPAddress() + path)
	p.fixture.requireNoError(err)
	return status, body
}

func (p process) waitForResponse(path string, expectedStatus int, expectedText string) {
	p.fixture.Helper()
	p.fixture.waitUntil(fmt.Sprint(path, " returns ", expectedStatus, " with ", expectedText), func() bool {
		status, body := p.fetchPath(path)
		return status == expectedStatus && strings.Contains(body, expectedText)
	})
}

// scrapeMetrics fetches /metrics once. The returned function sums the samples that start with kafka_relay_ and prefix.
func (p process) scrapeMetrics() func(prefix string) float64 {
	_, body := p.fetchPath("/metrics")
	return func(prefix string) (sum float64) {
		p.fixture.Helper()
		lines := regexp.MustCompile(`(?m)^kafka_relay_`+regexp.QuoteMeta(prefix)+`\b.* (\S+)$`).
			FindAllStringSubmatch(body, -1)
		if len(lines) == 0 {
			p.fixture.Fatalf("there is no metric %s", prefix)
		}
		for _, line := range lines {
			value, err := strconv.ParseFloat(line[1], 64)
			p.fixture.requireNoError(err)
			sum += value
		}
		return sum
	}
}

// assertTotal checks a field, such as records_written, of the line that the relay logs when it exits.
func (p process) assertTotal(field string, expected int) process {
	p.fixture.Helper()
	match := regexp.MustCompile(`"` + field + `":(\d+)`).FindStringSubmatch(p.Output())
	if match == nil || match[1] != strconv.Itoa(expected) {
		p.fixture.Errorf("the relay logged %q, expected %s = %d", match, field, expected)
	}
	return p
}

// extractCounts returns the integers in each line of a command's report, so that tests do not depend on its wording.
// It skips log lines and lines without an integer.
func (p process) extractCounts() (lines [][]int) {
	for line := range strings.Lines(p.Output()) {
		var counts []int
		for word := range strings.FieldsSeq(line) {
			if count, err := strconv.Atoi(strings.TrimRight(word, ",.:;")); err == nil {
				counts = append(counts, count)
			}
		}
		if counts != nil && !strings.HasPrefix(line, "{") {
			lines = append(lines, counts)
		}
	}
	return lines
}

// assertCounts checks that one line of the report has exactly the expected integers.
func (p process) assertCounts(expected ...int) process {
	p.fixture.Helper()
	lines := p.extractCounts()
	if !slices.ContainsFunc(lines, func(counts []int) bool { return slices.Equal(counts, expected) }) {
		p.fixture.Errorf("the report's lines have the counts %v, expected one with %v", lines, expected)
	}
	return p
}

// waitForReadiness waits until /readyz succeeds.
func (p process) waitForReadiness() {
	p.fixture.Helper()
	p.waitForResponse("/readyz", http.StatusOK, "ok")
}

// runCheckConnect runs check --connect until it exits. The command's requests have fixed timeouts of a few seconds and
// are not retried, so it is run again if one timed out on a loaded machine. No other failure is retried.
func (f *fixture) runCheckConnect() (check process) {
	f.Helper()
	f.waitUntil("check --connect finishes without a request timeout", func() bool {
		check = f.startRelay(nil, "check", "--connect")
		_, err := check.Wait(f.newContext())
		f.requireNoError(err)
		output := check.Output()
		return !strings.Contains(output, logevent.RequestTimedOut) &&
			!strings.Contains(output, context.DeadlineExceeded.Error())
	})
	return check
}

// assertAllCounts checks the integers of every line of the report.
func (p process) assertAllCounts(expected [][]int) {
	p.fixture.Helper()
	lines := p.extractCounts()
	if !slices.EqualFunc(lines, expected, slices.Equal) {
		p.fixture.Errorf("the report's lines have the counts %v, expected %v", lines, expected)
	}
}

// assertFailure checks that the error with which the relay has exited contains all of values.
func (p process) assertFailure(values ...string) process {
	p.fixture.Helper()
	return p.waitForLine(append(values, logevent.RelayFailed)...)
}

// assertOutputLacks takes constants, never literals: a literal that the relay no longer prints would always pass.
func (p process) assertOutputLacks(texts ...string) {
	p.fixture.Helper()
	for _, text := range texts {
		if strings.Contains(p.Output(), text) {
			p.fixture.Errorf("the relay printed %q", text)
		}
	}
}

// findLines returns the lines of text that contain all of values.
func findLines(text string, values ...string) []string {
	lines := slices.Collect(strings.Lines(text))
	for _, value := range values {
		lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, value) })
	}
	return lines
}

// readMessages returns the output without the settings table of the check command. That table names every setting,
// so an assertion that an error names a setting would always pass on it.
func (p process) readMessages() string {
	return regexp.MustCompile(`(?ms)^SETTING .*?(\n *\n|\z)`).ReplaceAllString(p.Output(), "")
}

// waitForLine waits until one line of the output contains all of values.
func (p process) waitForLine(values ...string) process {
	p.fixture.Helper()
	p.fixture.waitUntil(fmt.Sprintf("the relay prints a line with %q", values), func() bool {
		hasExited := p.Exited()
		found := len(findLines(p.readMessages(), values...)) > 0
		if hasExited && !found {
			p.fixture.Fatalf("the relay exited without printing a line with %q", values)
		}
		return found
	})
	return p
}

// waitForOutput waits until the relay has printed each text, on any line.
func (p process) waitForOutput(texts ...string) process {
	p.fixture.Helper()
	for _, text := range texts {
		p.waitForLine(text)
	}
	return p
}

// banner is the bottleneck in /stats.
type banner struct{ Stage, Advice string }

// waitForBanner polls /stats until condition accepts the banner, and returns it.
func (p process) waitForBanner(description string, condition func(banner) bool) banner {
	p.fixture.Helper()
	var stats struct{ Bottleneck banner }
	p.fixture.waitUntil(description, func() bool {
		_, body := p.fetchPath("/stats")
		p.fixture.requireNoError(json.Unmarshal([]byte(body), &stats))
		return condition(stats.Bottleneck)
	})
	return stats.Bottleneck
}

// waitForBottleneck waits until the banner reports stage, with advice that contains all of values.
func (p process) waitForBottleneck(stage string, values ...string) {
	p.fixture.Helper()
	p.waitForBanner(fmt.Sprintf("the bottleneck is %s, with %q", stage, values), func(current banner) bool {
		return current.Stage == stage && len(findLines(current.Advice, values...)) > 0
	})
}
