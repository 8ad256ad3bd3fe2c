package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	clusters = "source: {brokers: a:1, topics: t, group: g}\ndestination: {brokers: b:2}\n"
	twoSteps = clusters + "transforms:\n  - mask: email\n  - remove: phone\n"
	// noSteps avoids the cost of a fingerprint.
	noSteps = clusters + "on_error: stop\n"
)

// fixture is a Reloader in virtual time, with a relay that accepts any settings.
type fixture struct {
	*testing.T
	*Reloader
	path     string
	requests chan os.Signal
	logs     *observer.ObservedLogs
	// replace, if set, is the result of a switch.
	replace  atomic.Pointer[ReplaceFunc]
	isPaused atomic.Bool
}

func runReloader(t *testing.T, text string, test func(*fixture)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		f := &fixture{T: t, path: filepath.Join(t.TempDir(), "relay.yaml"), requests: make(chan os.Signal), logs: logs}
		kafkatest.RequireNoError(t, os.WriteFile(f.path, []byte(text), 0o600))
		cfg, errs := config.LoadFile(f.path)
		if len(errs) > 0 {
			t.Fatal(errs)
		}
		f.Reloader = New(cfg, Options{
			Validate:            f.validateSettings,
			HasPausedPartitions: f.isPaused.Load,
			Requests:            f.requests,
			Log:                 zap.New(core),
		})
		go f.Reloader.Run(t.Context())
		time.Sleep(3 * stableDuration)
		test(f)
	})
}

func (f *fixture) validateSettings(_ config.Config, errs config.ValidationErrors) (ReplaceFunc, error) {
	if len(errs) > 0 {
		return nil, errs
	}
	replace := f.replace.Load()
	if replace == nil {
		return func(context.Context, func(error)) error { return nil }, nil
	}
	return *replace, nil
}

func (f *fixture) overwriteFile(path, text string) {
	kafkatest.RequireNoError(f, os.WriteFile(path, []byte(text), 0o600))
	time.Sleep(3 * stableDuration)
}

func (f *fixture) replaceFile(path, text string) {
	kafkatest.RequireNoError(f, os.WriteFile(path+".new", []byte(text), 0o600))
	kafkatest.RequireNoError(f, os.Rename(path+".new", path))
	time.Sleep(3 * stableDuration)
}

func (f *fixture) sendSIGHUP() {
	f.requests <- syscall.SIGHUP
	time.Sleep(3 * stableDuration)
}

func (f *fixture) assertStatus(state status.ReloadState, appliedCount int64, errorParts ...string) {
	f.Helper()
	actual := f.Status()
	isMissing := func(part string) bool { return !strings.Contains(actual.Error, part) }
	if actual.State != state || actual.AppliedCount != appliedCount || slices.ContainsFunc(errorParts, isMissing) ||
		(actual.Error == "") != (state == status.ReloadCurrent) {
		f.Fatalf("status = %+v, expected %s after %d reloads, with %q", actual, state, appliedCount, errorParts)
	}
}

func (f *fixture) assertChangedKeys(expected string) {
	f.Helper()
	entries := f.logs.FilterMessage(logevent.ReloadApplied).All()
	actual := fmt.Sprint(entries[len(entries)-1].ContextMap()["changed"])
	if actual != expected {
		f.Errorf("changed = %s, expected %s", actual, expected)
	}
}

func TestEachKindOfWriteIsApplied(t *testing.T) {
	runReloader(t, noSteps, func(f *fixture) {
		f.overwriteFile(f.path, clusters+"on_error: skip\n")
		f.assertStatus(status.ReloadCurrent, 1)
		f.replaceFile(f.path, clusters+"workers: 7\n")
		f.assertStatus(status.ReloadCurrent, 2)
		f.assertChangedKeys("[on_error workers]")

		// A ConfigMap's file is a link into a linked directory, and the latter link is replaced.
		swapLink := func(target, path string) {
			kafkatest.RequireNoError(f, os.Symlink(target, path+".new"))
			kafkatest.RequireNoError(f, os.Rename(path+".new", path))
		}
		data := filepath.Join(filepath.Dir(f.path), "..data")
		for index := range int64(2) {
			version := f.TempDir()
			f.overwriteFile(filepath.Join(version, "relay.yaml"), fmt.Sprintln(clusters+"workers:", index+1))
			swapLink(version, data)
			if index == 0 {
				swapLink("..data/relay.yaml", f.path)
			}
			time.Sleep(3 * stableDuration)
			f.assertStatus(status.ReloadCurrent, 3+index)
		}
	})
}

func TestUnchangedSettingsAreNotAppliedUnlessAPartitionIsPaused(t *testing.T) {
	runReloader(t, noSteps, func(f *fixture) {
		f.sendSIGHUP()
		f.replaceFile(f.path, "# a comment\n'on_error':   \"stop\"\n"+clusters)
		f.assertStatus(status.ReloadCurrent, 0)
		f.isPaused.Store(true)
		f.replaceFile(f.path, noSteps)
		f.assertStatus(status.ReloadCurrent, 0)
		f.sendSIGHUP()
		f.assertStatus(status.ReloadCurrent, 1)
	})
}

func TestSlowWriteIsAppliedOnlyWhenComplete(t *testing.T) {
	runReloader(t, noSteps, func(f *fixture) {
		text := noSteps
		for _, line := range []string{"workers: 1\n", "ordering: none\n", "rate_limit: 5/s\n", "drain_timeout: 9s\n"} {
			text += line
			kafkatest.RequireNoError(f, os.WriteFile(f.path, []byte(text), 0o600))
			f.requests <- syscall.SIGHUP
			time.Sleep(stableDuration * 3 / 4)
			f.assertStatus(status.ReloadCurrent, 0)
		}
		time.Sleep(stableDuration)
		f.assertStatus(status.ReloadCurrent, 1)
	})
}

func TestNoPrefixOfAFileThatIsWrittenInPlaceIsApplied(t *testing.T) {
	runReloader(t, twoSteps, func(f *fixture) {
		edited := strings.Replace(twoSteps, "transforms:\n", "workers: 3\ntransforms:\n  - stamp\n", 1)
		for _, text := range []string{twoSteps, edited} {
			for length := range len(text) - 1 {
				f.overwriteFile(f.path, text[:length])
				f.assertStatus(status.ReloadFailed, 0)
			}
		}
		f.overwriteFile(f.path, clusters)
		time.Sleep(3 * retryInterval)
		f.assertStatus(status.ReloadFailed, 0, "SIGHUP")
		f.sendSIGHUP()
		f.assertStatus(status.ReloadCurrent, 1)
	})
}

func TestEmptyFileIsRejectedEvenIfVariablesSuffice(t *testing.T) {
	running := candidate{config: loadWithVariables(t, "transforms: [stamp]")}
	for text, isAccepted := range map[string]bool{"": false, "# nothing\n\n": false, "{}": true} {
		err := running.checkComplete(&candidate{config: loadWithVariables(t, text)}, nil)
		if (err == nil) != isAccepted {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func loadWithVariables(t *testing.T, text string) config.Config {
	t.Helper()
	for _, key := range []string{"source.brokers", "destination.brokers"} {
		t.Setenv(config.EnvVariable(key), "a:1")
	}
	for _, key := range []string{"source.topics", "source.group", "destination.topic"} {
		t.Setenv(config.EnvVariable(key), key)
	}
	path := filepath.Join(t.TempDir(), "relay.yaml")
	kafkatest.RequireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, errs := config.Load(path)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return cfg
}

func TestFailureIsReportedOnceAndClearedByACorrection(t *testing.T) {
	runReloader(t, noSteps, func(f *fixture) {
		f.replaceFile(f.path, strings.Replace(noSteps, "group: g", "group: h", 1)+"workers: 7\n")
		time.Sleep(5 * retryInterval)
		f.assertStatus(status.ReloadFailed, 0, "source.group")
		if f.Status().FailedCount != 1 || f.logs.FilterMessage(logevent.ReloadFailed).Len() != 1 {
			f.Errorf("status = %+v, log = %v", f.Status(), f.logs.All())
		}
		kafkatest.RequireNoError(f, os.Remove(f.path))
		time.Sleep(3 * stableDuration)
		f.assertStatus(status.ReloadFailed, 0, syscall.ENOENT.Error())
		f.replaceFile(f.path, noSteps)
		f.assertStatus(status.ReloadCurrent, 0)
	})
}

func TestFailureInAClusterIsRetried(t *testing.T) {
	runReloader(t, noSteps, func(f *fixture) {
		f.replace.Store(new(ReplaceFunc(func(context.Context, func(error)) error { return errors.New("denied") })))
		f.replaceFile(f.path, clusters)
		f.assertStatus(status.ReloadFailed, 0, "denied")
		f.replace.Store(nil)
		time.Sleep(retryInterval)
		f.assertStatus(status.ReloadCurrent, 1)
	})
}

func TestChangedFileSupersedesAPendingReload(t *testing.T) {
	runReloader(t, noSteps, func(f *fixture) {
		f.replace.Store(new(ReplaceFunc(func(ctx context.Context, onWait func(error)) error {
			onWait(errors.New("unreachable"))
			<-ctx.Done()
			return errors.New("interrupted")
		})))
		f.replaceFile(f.path, clusters+"workers: 7\n")
		f.assertStatus(status.ReloadPending, 0, "unreachable")
		f.replace.Store(nil)
		f.replaceFile(f.path, noSteps+"ordering: none\n")
		f.assertStatus(status.ReloadCurrent, 1)
		f.assertChangedKeys("[ordering]")
		if f.Status().FailedCount != 0 {
			f.Errorf("status = %+v", f.Status())
		}
	})
}

func TestRotatedHashSecretIsAppliedAndNeverLogged(t *testing.T) {
	secretPath := filepath.Join(t.TempDir(), "pepper")
	kafkatest.RequireNoError(t, os.WriteFile(secretPath, []byte("canary-first"), 0o600))
	runReloader(t, clusters+"transforms: [{hash: {fields: a, secret_file: "+secretPath+"}}]", func(f *fixture) {
		first := f.Status().Fingerprint
		f.overwriteFile(secretPath, "canary-first\n")
		f.assertStatus(status.ReloadCurrent, 0)
		f.overwriteFile(secretPath, "canary-s")
		f.assertStatus(status.ReloadFailed, 0, secretPath)
		f.overwriteFile(secretPath, "canary-second")
		f.assertStatus(status.ReloadCurrent, 1)
		f.assertChangedKeys("[secret_file]")
		if f.Status().Fingerprint == first || strings.Contains(fmt.Sprint(f.logs.AllUntimed()), "canary") {
			f.Errorf("status = %+v, log = %v", f.Status(), f.logs.AllUntimed())
		}
	})
}
