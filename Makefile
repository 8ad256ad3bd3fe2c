LINTER_VERSION := v2.16.0
LINTER_PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
LINTER := $(CURDIR)/bin/golangci-lint-$(LINTER_VERSION)
MODULES := . $(dir $(wildcard examples/*/go.mod))

.PHONY: build demo test test-quick soak dist lint bench bench-steps docs

build:
	go build -o bin/kafka-relay ./cmd/kafka-relay

DIST := dist
dist:
	deploy/archive.sh $(DIST)

# make demo FLAGS=--keep-running
demo: build
	bin/kafka-relay demo $(FLAGS)

# Given no package list, go test shows what the rig prints, such as that real Kafka could not run.
test: test-quick
	cd test && go test -parallel 5 -timeout 45m
	cd test/soak && go test
	go test -count 1 ./test/archive ./test/connect ./deploy ./relay/internal/inflight

# make soak FLAGS='-seeds 2,3 -protocol consumer'
soak:
	cd test/soak && go test -v -timeout 4h -faults 50 -records 5000000 \
		-guarantees at_least_once,exactly_once -steps with,without $(FLAGS)

# By default the race detector sleeps for one second when a test binary exits, and there is one binary per package.
test-quick: export GORACE ?= atexit_sleep_ms=100
test-quick:
	for module in $(MODULES); do go -C $$module test -race -short ./... || exit 1; done

lint: $(LINTER)
	for module in $(MODULES); do (cd $$module && $(LINTER) run ./... && go vet ./...) || exit 1; done

# The dry run only downloads the linter's modules. GOMAXPROCS is the number of concurrent downloads.
$(LINTER):
	GOMAXPROCS=16 go install -n $(LINTER_PACKAGE) 2>/dev/null || true
	GOBIN=$(CURDIR)/bin go install $(LINTER_PACKAGE)
	mv bin/golangci-lint $@

# make bench FLAGS=-quick
bench:
	go run ./bench $(FLAGS)

bench-steps:
	go test ./bench/masking -run '^$$' -bench . -count 3

# Rewrites the table of settings in docs/configuration.md.
docs:
	UPDATE_DOCS=1 go test ./docs -run TestReference -count 1
