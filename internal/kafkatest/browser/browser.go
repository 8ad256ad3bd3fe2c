// Package browser drives Chromium for the tests of the status page.
package browser

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// Tab is a Chromium tab that can reach only 127.0.0.1, and records its requests and console errors.
type Tab struct {
	t      testing.TB
	handle context.Context //nolint:containedctx // chromedp's handle on the tab
	events *eventLog
}

type eventLog struct {
	mutex                   sync.Mutex
	requests, consoleErrors []string
}

// Open starts Chromium until the end of the test.
func Open(t testing.TB) Tab {
	t.Helper()
	kafkatest.RequirePrograms(t, "chromium")
	allocator, stop := chromedp.NewExecAllocator(t.Context(), append(
		chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(polling.Timeout),
	)...)
	t.Cleanup(stop)
	handle, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	events := new(eventLog)
	kafkatest.RequireNoError(t, chromedp.Listen(handle, func(event any) {
		events.mutex.Lock()
		defer events.mutex.Unlock()
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			events.requests = append(events.requests, event.Request.URL)
		case *runtime.EventExceptionThrown:
			events.consoleErrors = append(events.consoleErrors, event.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			events.consoleErrors = append(events.consoleErrors, event.Entry.Text)
		}
	}))
	return Tab{t, handle, events}
}

// WithTest returns the same tab for use in a subtest.
func (b Tab) WithTest(t testing.TB) Tab { return Tab{t, b.handle, b.events} }

// ListEvents returns the URLs that the tab has requested, and its console errors.
func (b Tab) ListEvents() (requests, consoleErrors []string) {
	b.events.mutex.Lock()
	defer b.events.mutex.Unlock()
	return slices.Clone(b.events.requests), slices.Clone(b.events.consoleErrors)
}

// Navigate loads url.
func (b Tab) Navigate(url string) {
	b.t.Helper()
	kafkatest.RequireNoError(b.t, chromedp.Do(b.handle, chromedp.Navigate(url)))
}

// SetWidth sets the width of the viewport in pixels.
func (b Tab) SetWidth(width int64) {
	b.t.Helper()
	kafkatest.RequireNoError(b.t, chromedp.Do(b.handle, chromedp.EmulateViewport(width, 800)))
}

// SetColorScheme takes "light" or "dark".
func (b Tab) SetColorScheme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.handle, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	kafkatest.RequireNoError(b.t, err)
}

// EvaluateScript returns the value of a JavaScript expression as a string.
func (b Tab) EvaluateScript(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.handle, chromedp.Evaluate[string]("String("+script+")"))
	kafkatest.RequireNoError(b.t, err)
	return result
}

// WaitForScript waits until a JavaScript expression is true.
func (b Tab) WaitForScript(script string) {
	b.t.Helper()
	polling.WaitUntil(b.t, script, func() bool { return b.EvaluateScript(script) == "true" })
}

// AssertScripts compares the value of each JavaScript expression with its expected string.
func (b Tab) AssertScripts(expectedByScript map[string]string) {
	b.t.Helper()
	for script, expected := range expectedByScript {
		actual := b.EvaluateScript(script)
		if actual != expected {
			b.t.Errorf("%s = %q, expected %q", script, actual, expected)
		}
	}
}

// WaitForScripts is AssertScripts for a page whose data changes. It waits until all expressions match in one pass.
func (b Tab) WaitForScripts(expectedByScript map[string]string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), polling.Timeout)
	defer cancel()
	err := polling.Poll(ctx, func() bool {
		for script, expected := range expectedByScript {
			if b.EvaluateScript(script) != expected {
				return false
			}
		}
		return true
	})
	if err != nil {
		b.AssertScripts(expectedByScript) // reports the mismatches
		b.t.Fatal("timed out waiting until all scripts match")
	}
}

// ScreenshotDirectory returns the environment variable SCREENSHOTS, which is normally empty.
func ScreenshotDirectory() string { return os.Getenv("SCREENSHOTS") }

// SaveScreenshot saves the whole page as name.png in ScreenshotDirectory, if that is set.
func (b Tab) SaveScreenshot(name string) {
	b.t.Helper()
	if ScreenshotDirectory() == "" {
		return
	}
	screenshot, err := chromedp.Run(b.handle, chromedp.FullScreenshot(100))
	kafkatest.RequireNoError(b.t, err)
	kafkatest.RequireNoError(b.t, os.WriteFile(filepath.Join(ScreenshotDirectory(), name+".png"), screenshot, 0o600))
}
