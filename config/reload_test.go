package config_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
)

const reloadBaseline = `
source: {brokers: a:1, topics: t, group: g, start: -24h}
source.sasl: {mechanism: SCRAM-SHA-256, username: u, password: canary}
destinations: {main: {brokers: b:2, producers: 2}}
routes: [{to: main, transforms: [{mask: a}]}]
`

func loadForReload(t *testing.T, text string) config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "relay.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, errs := config.LoadFile(path)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return cfg
}

func TestReloadNamesChangedSettingsAndThoseThatNeedARestart(t *testing.T) {
	for _, test := range []struct {
		extra, old, new   string
		changed, rejected string
	}{
		{},
		{old: "group: g", new: "group: 'g', session_timeout: 45000ms"},
		{old: "mask: a", new: "mask: b", changed: "routes"},
		{old: "topics: t", new: "topics: [t, u]", changed: "source.topics"},
		{old: "producers: 2", new: "producers: 3", changed: "destinations.main.producers"},
		{old: "topics: t, group: g", new: "topics: u, group: h", changed: "source.topics", rejected: "source.group"},
		{old: "canary", new: "canary2", rejected: "source.sasl.password"},
		{old: "b:2", new: "c:3", rejected: "destinations.main.brokers"},
		{old: "\nroutes", new: "\nguarantee: exactly_once\nroutes", rejected: "guarantee"},
		{old: "\nroutes", new: "\nmemory_limit: 1GiB\nlog.level: warn\nroutes", rejected: "log.level memory_limit"},
		{
			extra: "guarantee: exactly_once", old: "producers: 2", new: "producers: 3",
			rejected: "destinations.main.producers",
		},
		{extra: "source.until: now"},
		{extra: "source.until: now", old: "mask: a", new: "mask: b", rejected: "routes"},
	} {
		text := reloadBaseline + test.extra
		running := loadForReload(t, text)
		next, errs := running.Reload(strings.Replace(text, test.old, test.new, 1))
		var rejected []string
		for _, each := range errs {
			rejected = append(rejected, each.Key)
		}
		isRejected := func(key string) bool { return slices.Contains(rejected, key) }
		changed := slices.DeleteFunc(running.ListChangedKeys(&next), isRejected)
		if strings.Join(changed, " ") != test.changed || strings.Join(rejected, " ") != test.rejected ||
			strings.Contains(errs.Error(), "canary") {
			t.Errorf("%+v: changed = %q, errors = %v", test, changed, errs)
		}
	}
}

func TestReloadKeepsTheDefaultWorkerCount(t *testing.T) {
	running := loadForReload(t, reloadBaseline)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(running.CPUs + 2))
	next, _ := running.Reload(reloadBaseline)
	if next.Workers != running.Workers || next.CPUs != running.CPUs {
		t.Errorf("workers = %d and CPUs = %d, expected %d", next.Workers, next.CPUs, running.CPUs)
	}
}
