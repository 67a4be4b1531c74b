GOLANGCI_LINT_VERSION := 2.12.2
# Without an installed linter, the pinned one is built outside the module.
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION))
BENCHSTAT ?= go run golang.org/x/perf/cmd/benchstat@v0.0.0-20260908200009-22c9c6c9d4da
# Three runs a side give no p below 0.1, and no interval surer than 75%.
BENCHSTAT_FLAGS ?= -alpha 0.11 -confidence 0.7
BENCHREPORT = go run ./internal/tools/benchreport -build bin/bench/build -release bin/bench/release \
	-recorded internal/tools/benchreport/recorded.json $(if $(RECORD),-record) $(if $(MARKDOWN),-markdown) $(if $(PLOT),-plot $(PLOT))

SEEDS ?= 1000
FIRST_SEED ?= 1
DURATION ?= 10m
COUNT ?= 3
# The suite "large" runs only if it is named.
SUITES ?= host cluster growth parts
CHECKS ?= 1000
# 0 draws a fresh seed.
SEED ?= 1
# The commit that an upgrade starts from.
LAST_RELEASE ?= 5e7eb9b

.PHONY: demo test race lint example api bench bench-compare bench-report property sim mutate corpus chaos upgrade cluster bin/volclaim

# Two jobs write to one shared volume, and each lists what both wrote.
demo: bin/volclaim
	bin/volclaim run --nodes 2 testdata/scenarios/shared-writers \
		--exec 'cd "$$VOLCLAIM_MOUNT" && touch "$$VOLCLAIM_NODE" && sleep 1 && echo "$$VOLCLAIM_ALLOC sees:" *'

bin/volclaim:
	go build -o $@ ./cmd/volclaim

test:
	go test ./...

race:
	go test -race ./...

lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	cd examples/etcdhost && go vet ./... && $(GOLANGCI_LINT) run ./...

# The host on etcd's raft is a module of its own, so that volclaim doesn't depend on that.
example:
	go test -C examples/etcdhost -race ./...

# Records additions to the API. Nothing recorded may ever be removed.
api:
	go test ./internal/tools/api ./cmd/volclaim/internal/cli -run Recorded -update

# Shows each target as met or missed, and fails on a regression. See docs/performance.md.
bench:
	COUNT=$(COUNT) RELEASE= scripts/bench.sh $(SUITES)
	@$(BENCHREPORT)

# Also runs the host's benchmarks on the last release, and sets the two side by side.
bench-compare:
	COUNT=$(COUNT) RELEASE=$(LAST_RELEASE) scripts/bench.sh $(SUITES)
	@for old in bin/bench/release/*.txt; do \
		[ ! -f "$$old" ] || $(BENCHSTAT) $(BENCHSTAT_FLAGS) release="$$old" build="bin/bench/build/$${old##*/}" || exit; \
	done
	@$(BENCHREPORT)

# Reports again from the output that those two have saved.
bench-report:
	@$(BENCHREPORT)

# Gives each property of the state and the scheduler many more histories than "go test" does.
property:
	RAPID_CHECKS=$(CHECKS) RAPID_SEED=$(SEED) go test ./state ./scheduler -count 1 -timeout 0

sim:
	go test ./csimanager/internal/sim -count 1 -timeout 0 -v -run '^TestSeeds$$' -seeds $(SEEDS) -first-seed $(FIRST_SEED)

# Removes safety rules one at a time, and expects the simulation or a test to catch each.
mutate:
	go test ./csimanager/internal/sim -count 1 -timeout 0 -v -run '^TestRemovedRules' -mutate

# Records what this build makes of thousands of entries. Every later build must make the same of them.
corpus:
	$(if $(RELEASE),,$(error name the release: make corpus RELEASE=name))
	go test ./state ./csimanager/internal/sim -count 1 -v -run '^TestRecordCorpus$$' -release '$(RELEASE)'
	go test ./raftfsm -count 1 -v -run '^TestCorpusOfEachReleaseReplaysExactly$$'

chaos:
	go test ./cmd/volclaim/internal/chaos -count 1 -timeout 0 -v -run '^TestChaos$$' -duration $(DURATION)

# Takes a cluster under load from the last release to this build, and parts of it back.
upgrade:
	old=$$(mktemp -d) && trap 'rm -rf "$$old"' EXIT && \
	git archive -o "$$old/source.tar" $(LAST_RELEASE) && tar -xf "$$old/source.tar" -C "$$old" && \
	go build -C "$$old" -buildvcs=false -o volclaim ./cmd/volclaim && \
	go test ./cmd/volclaim/internal/chaos -count 1 -v -run '^TestUpgrade$$' -last-release "$$old/volclaim"

cluster: bin/volclaim
	scripts/cluster.sh
