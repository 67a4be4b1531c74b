#!/usr/bin/env bash
# Runs a trial cluster on loopback until Ctrl-C: 3 servers, and 3 agents with local plugins, under mutual TLS.
#
#   VOLCLAIM  the command to use (default: build it)
#   PORT      the first server's port; the others take the next two (default: 7461)
#   PLUGINS   the plugin IDs that every node serves (default: those of the examples)
#   EXEC      what an agent runs for each allocation (default: sign the volume's guest book, and show it)
set -euo pipefail

port=${PORT:-7461}
plugins=${PLUGINS:-disk shared-fs}
# shellcheck disable=SC2016 # The agent's shell expands these.
script=${EXEC:-'[ -d "$VOLCLAIM_MOUNT" ] || exit 0; cd "$VOLCLAIM_MOUNT"
[ ! -w . ] || echo "$VOLCLAIM_ALLOC was here, on $VOLCLAIM_NODE" >>guests
[ ! -f guests ] || while read -r line; do echo "$VOLCLAIM_ALLOC reads: $line"; done <guests'}
address=127.0.0.1:$port,127.0.0.1:$((port + 1)),127.0.0.1:$((port + 2))

fail() { echo "cluster.sh: $*" >&2; exit 1; }

# The cluster runs in a mount namespace of its own, so no mount outlasts it and root isn't needed.
outside() {
	[ "$(uname)" = Linux ] || fail "agents mount volumes, which needs Linux"
	local unshare=(unshare --mount)
	"${unshare[@]}" true 2>/dev/null || unshare+=(--map-root-user)
	"${unshare[@]}" true || fail "this needs root, or unprivileged user namespaces"

	dir=$(mktemp -d "${TMPDIR:-/tmp}/volclaim-cluster.XXXXXX")
	inner=
	trap 'trap "" INT TERM HUP; [ -z "$inner" ] || kill "$inner" 2>/dev/null || true; wait; rm -rf "$dir"' EXIT
	trap 'exit 0' INT TERM HUP
	if [ -n "${VOLCLAIM:-}" ]; then
		cp "$(command -v "$VOLCLAIM")" "$dir/volclaim"
	else
		go build -C "$(dirname "$0")/.." -o "$dir/volclaim" ./cmd/volclaim
	fi
	"${unshare[@]}" bash "$0" --inside "$dir" &
	inner=$!
	wait "$inner"
}

# start NAME ARG... runs the command in the background, with a log and a pid file.
start() {
	local name=$1
	shift
	"$dir/volclaim" "$@" >>"$dir/$name.log" 2>&1 &
	echo $! >"$dir/$name.pid"
}

# launch NAME starts a server or an agent.
launch() {
	local name=$1 id flags=()
	case $name in
	s[123])
		start "$name" server --data-dir "$dir/$name" --listen "127.0.0.1:$((port + ${name#s} - 1))" \
			--bootstrap "s1=127.0.0.1:$port,s2=127.0.0.1:$((port + 1)),s3=127.0.0.1:$((port + 2))" \
			--tls-cert "$dir/certs/server-$name.pem" --tls-key "$dir/certs/server-$name.key"
		;;
	n[123])
		for id in $plugins; do flags+=(--plugin "$id=$dir/$name-$id.sock"); done
		start "$name" agent --data-dir "$dir/$name" --address "$address" "${flags[@]}" --exec "$script" \
			--tls-cert "$dir/certs/node-$name.pem" --tls-key "$dir/certs/node-$name.key"
		;;
	*) echo "cluster.sh: $name is no server or agent" >&2 ;;
	esac
}

# await NAME waits for a process to say that it serves.
await() {
	until grep -qs serving "$dir/$1.log"; do
		kill -0 "$(<"$dir/$1.pid")" 2>/dev/null || fail "$1 didn't start: $(<"$dir/$1.log")"
		sleep 0.05
	done
}

inside() {
	local name id
	# shellcheck disable=SC2046 # One word for each job.
	trap 'trap "" TERM HUP; kill -KILL $(jobs -p) 2>/dev/null || true; wait 2>/dev/null' EXIT
	trap 'exit 0' TERM HUP
	"$dir/volclaim" certs "$dir/certs" 2>/dev/null
	printf 'export PATH=%q:"$PATH" CLUSTER=%q SERVERS=%q\n' "$dir" "$dir" "$address" >"$dir/env"
	printf 'export VOLCLAIM_TLS_CA=%q VOLCLAIM_TLS_CERT=%q VOLCLAIM_TLS_KEY=%q\n' \
		"$dir/certs/ca.pem" "$dir/certs/operator-admin.pem" "$dir/certs/operator-admin.key" >>"$dir/env"
	# shellcheck disable=SC1091 # It was just written.
	. "$dir/env"

	for name in s1 s2 s3; do launch $name; done
	for name in n1 n2 n3; do
		for id in $plugins; do
			start "$name-$id" plugin --endpoint "$dir/$name-$id.sock" --root "$dir/storage/$id" --node-id $name --stand-in
			await "$name-$id"
		done
		launch $name
	done
	for name in s1 s2 s3 n1 n2 n3; do await $name; done
	volclaim members list --address "$address"

	mkfifo "$dir/start"
	cat <<-EOF

		The nodes n1, n2 and n3 serve the plugins: $plugins. In another terminal:

		  . $dir/env
		  volclaim place --address \$SERVERS FILE...
		  volclaim status --address \$SERVERS
		  tail -f \$CLUSTER/n?.log           # the mounts, and what each allocation reads there
		  kill -9 \$(cat \$CLUSTER/n1.pid)    # or s1, s2, ...
		  echo n1 >\$CLUSTER/start           # starts it again

		Ctrl-C stops the cluster and deletes its data.
	EOF
	while read -r name; do
		if kill -0 "$(cat "$dir/$name.pid" 2>/dev/null)" 2>/dev/null; then
			echo "cluster.sh: $name runs already" >&2
		else
			launch "$name"
		fi
	done <>"$dir/start"
}

if [ "${1:-}" = --inside ]; then
	dir=$2
	inside
else
	outside
fi
