package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/browser"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// If SCREENSHOTS names a directory, the test saves screenshots there once the charts have enough samples.
func TestStatusPageInChromium(t *testing.T) {
	f := newFixture(t, "franz")
	b := browser.Open(t)
	b.SetWidth(1280) // starts Chromium, which can take longer than the relay's backlog lasts
	isForScreenshots := browser.ScreenshotDirectory() != ""
	group := `<img src=x onerror=alert(1)>` + f.topic
	records := 400_000
	f.binary = shared.stockBinary
	if isForScreenshots {
		f.topic = "clicks"
		group = "clicks-relay"
		records = 1_500_000
	}
	f.createSourceWithEvents(8, records)
	f.useProxy("destination").SetLatency(120 * time.Millisecond)
	relay := f.startRelay(settings{
		"destination.producers": "4",
		"source.topics":         f.topic, "source.group": group, "dead_letter.topic": f.topic + ".dead", "transforms": `
- filter: value.level != "debug"
- hash: {fields: user.email, secret: made-up}
- mask: {fields: 'cards[*].number', keep_last: 4}
- cast: {fields: page, to: integer}
  when: offset % 5000 == 77
- remove: user.ip`,
	})
	origin := "http://" + relay.waitForHTTPAddress() + "/"
	b.Navigate(origin)

	const text = `document.getElementById("`
	b.WaitForScript(text + `advice").textContent.includes("destination.producers")`)
	b.WaitForScript(text + `errors").textContent.includes("step 4 (cast)")`)
	stepsDescription, _ := status.ReasonSteps.Describe()
	// A stall changes the banner and the rates until it has left their window.
	b.WaitForScripts(map[string]string{
		text + `forwarding").textContent`:                        "Not forwarded. " + stepsDescription + f.topic + "0%",
		`document.querySelector(".bottleneck").id`:               "pool",
		text + `state").textContent`:                             "Behind",
		text + `producer-rows").querySelectorAll(".bar").length`: "4",
		text + `pool-size").textContent`:                         "4",
		text + `lag-rows").querySelectorAll(".bar").length`:      "8",
		text + `step-rows").querySelectorAll(".step").length`:    "5",
		`parseFloat(` + text + `read-rate").textContent) > 0`:    "true",
		text + `identity").textContent.split(" · ")[0]`:          "group " + group,
		`document.images.length`:                                 "0",
		// Each chart has drawn something in the first producer's blue.
		`[...document.querySelectorAll("canvas")].filter(c => c.getContext("2d").getImageData(0, 0, c.width, c.height).data
			.some((red, i, all) => i % 4 == 0 && all[i+2] > red + 100 && all[i+3] > 200)).length`: "4",
	})
	if isForScreenshots {
		f.waitUntil("the charts have filled", func() bool {
			_, history := relay.fetchPath("/history")
			return strings.Count(strings.Split(history, "]")[0], ",") >= 30
		})
	}

	for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(18, 21, 26)"} {
		b.SetColorScheme(scheme)
		b.WaitForScript(`getComputedStyle(document.body).backgroundColor == "` + background + `"`)
		b.SaveScreenshot("status-" + scheme)
	}
	b.SetWidth(390)
	b.WaitForScript(`document.documentElement.scrollWidth <= 390`)

	requests, consoleErrors := b.ListEvents()
	for _, request := range requests {
		if !strings.HasPrefix(request, origin) {
			f.Errorf("the page requested %s", request)
		}
	}
	if len(consoleErrors) > 0 || len(requests) == 0 {
		f.Errorf("after %d requests, the browser reports %q", len(requests), consoleErrors)
	}
	relay.Kill()
	b.WaitForScript(text + `state").textContent == "Unreachable"`)
	assertForwardingStates(f, b)
}

// assertForwardingStates needs a page whose relay has stopped, so that no refresh replaces what it renders.
func assertForwardingStates(f *fixture, b browser.Tab) {
	b.EvaluateScript(`import("./forwarding.js").then(({renderForwarding}) => renderForwarding({sources: {forwarding: {
		a: {eligible: true, ratio: 1},
		b: {eligible: true, ratio: 0, description: "small", advice: "linger"},
		c: {eligible: true, ratio: 0.97, description: "link"},
		d: {eligible: true, ratio: 0.5, description: "codec"},
		e: {eligible: true},
	}}}))`)
	b.WaitForScript(`document.querySelectorAll("#forwarding li").length == 4`)
	for index, pattern := range []string{
		`^Forwarded.*a100%c97%$`, `not forwarded.*smalllingerb0%$`, `^Partly.*codecd50%$`, `^Eligible.*e–$`,
	} {
		actual := b.EvaluateScript(fmt.Sprintf(`document.querySelectorAll("#forwarding li")[%d].textContent`, index))
		if !regexp.MustCompile(pattern).MatchString(actual) {
			f.Errorf("forwarding group %d = %q, expected a match of %s", index, actual, pattern)
		}
	}
}

func TestStatusPageShowsRoutesAndDestinations(t *testing.T) {
	f := newFixture(t, "franz")
	b := browser.Open(t)
	proxy := f.useProxy("destination")
	proxy.RejectConnections()
	f.useDestinations(
		`[{to: pair, when: 'headers.uniq == "1"'}, {to: logs, otherwise: true}]`,
		"{main: {brokers: %q}, spare: {brokers: %q}, pair: {failover: [main, spare]}, logs: {file: {root: %q}}}",
		proxy.Address,
		f.destination.Address,
		f.TempDir(),
	)
	f.createTopic(f.source, f.topic, 4, nil)
	f.produce(generateNumberedRecords(0, 500, "clicks"))
	origin := "http://" + f.startRelay(nil).waitForHTTPAddress() + "/"
	b.SetWidth(1280)
	b.Navigate(origin)
	b.WaitForScript(`/pair\s+100\s+2 → logs\s+400/.test(document.getElementById("route-rows").innerText)`)
	b.WaitForScript(
		`/pair: main\s+down.*pair: spare\s+up.*logs\s+up/s.test(document.getElementById("destination-rows").innerText)`,
	)
}
