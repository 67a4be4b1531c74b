#!/usr/bin/env bash
# Runs suites of benchmarks, and saves each one's output as bin/bench/build/SUITE.txt.
# If RELEASE names a commit, a suite that is compared with it also runs there, just
# before, and is saved as bin/bench/release/SUITE.txt. "make bench" is the way in.
set -euo pipefail
cd "$(dirname "$0")/.."

count=${COUNT:-3}
out=bin/bench
failed=

# bench PATTERN BENCHTIME COUNT PACKAGE... runs in the checkout $tree. After a failure
# the rest still run, since their results are saved too.
bench() {
	go test -C "$tree" -p 1 -run '^$' -benchmem -timeout 1h \
		-bench "$1" -benchtime "${BENCHTIME:-$2}" -count "$3" "${@:4}" | tee -a "$file" || failed="$failed $file"
}

# It has a process to itself, so that no fixture's heap changes it.
yardstick() { bench '^BenchmarkYardstick$' 300ms "$count" ./internal/hostbench; }

# Only the cases with a target run, since go test collects the large fleet's heap before each run.
suite_host() {
	yardstick
	local cases='Claim/whole-life|Feasible/shared|Place/(zone|host-segment|filter)/=10000|Score/=10000|Heap/100000x1|Snapshot'
	bench "$cases" 200ms "$count" ./internal/hostbench
}

suite_cluster() {
	yardstick
	bench '^BenchmarkRaft$' 1x "$count" ./internal/hostbench
	bench '^BenchmarkLives$' 3x "$count" ./internal/hostbench
	bench '^BenchmarkMount$/^spread$' 3x "$count" ./csimanager
	if [ "$tree" = . ]; then
		bench '^BenchmarkMount$/^(tenth|shared)$' 1x "$count" ./csimanager
	fi
}

suite_growth() { bench '^BenchmarkGrowth$' 1x "$count" ./state ./scheduler ./csimanager/internal/control; }

suite_parts() {
	bench '^Benchmark(MemdbLookup|Feasible|Place|Wake|Claim)$' 200ms "$count" ./scheduler ./state
	bench '^BenchmarkCommit$' 30000x 1 ./raftfsm
}

suite_large() { bench '^Benchmark(Snapshot|Restore|Command)$' 1x 1 ./raftfsm ./cmd/volclaim/internal/cli; }

for suite; do
	if ! declare -F "suite_$suite" >/dev/null; then
		echo "there is no suite \"$suite\"; choose from host, cluster, growth, parts and large" >&2
		exit 2
	fi
done

if [ -n "${RELEASE:-}" ]; then
	old=$(mktemp -d)
	trap 'rm -rf "$old"' EXIT
	git archive "$RELEASE" | tar -x -C "$old"
	rm -rf "$old/internal/hostbench"
	cp -R internal/hostbench "$old/internal"
	rm -f "$old"/internal/hostbench/*_new_test.go
fi

mkdir -p "$out/build" "$out/release"
for suite; do
	# The release's output goes too, so that no ratio is taken between two sittings.
	rm -f "$out"/{build,release}/"$suite.txt"
	start=$SECONDS
	if [ -n "${RELEASE:-}" ] && [[ $suite = host || $suite = cluster ]]; then
		tree=$old file=$out/release/$suite.txt "suite_$suite"
	fi
	tree=. file=$out/build/$suite.txt "suite_$suite"
	echo "== $suite took $((SECONDS - start)) s"
done

if [ -n "$failed" ]; then
	echo "a benchmark has failed; see$failed" >&2
	exit 1
fi
