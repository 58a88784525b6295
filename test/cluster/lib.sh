# Sourced by the scripts of the local cluster: its addresses, and control of its processes.
# shellcheck shell=bash disable=SC2034
source "$(dirname "${BASH_SOURCE[0]}")/../../hack/lib.sh"

CLUSTER=$ROOT/test/cluster
# A cluster with another folder for its state shares nothing with the usual one.
STATE=$ROOT/${DEV_STATE:-.dev}
PROGRAMS=$CACHE/cluster
ENFORCER_VERSION=v0.7.0
ENFORCER=$CACHE/kube-network-policies-$ENFORCER_VERSION
export CGO_ENABLED=0
export PATH=$PATH:/usr/sbin:/sbin

# test/bed/network.go repeats the addresses that specs use.
NODE_NAME=node
NODE_IP=192.168.100.1 NODE_IP6=fd00:100::1
POD_CIDR=10.244.0.0/24 POD_CIDR6=fd00:10:244::/64
SERVICE_CIDR=10.96.0.0/16 SERVICE_CIDR6=fd00:10:96::/112
CLUSTER_DNS=10.96.0.10
# Stands for a host on the internet: Pods reach it, and a peer does not.
OUTSIDE_IP=203.0.113.1 OUTSIDE_IP6=2001:db8:113::1
WIREGUARD_PORT=41641

# The commit that `make test-upgrade` upgrades from.
RELEASE=0aaece7383b1235424f30f06cc8ec9a53e3635c0

need_release() {
	git -C "$ROOT" cat-file -e "$RELEASE^{commit}" 2>/dev/null ||
		die "the released commit ${RELEASE::7} is not in this checkout's history. In a shallow clone, run: git fetch --unshallow"
}

need_root() {
	[[ $(uname) == Linux ]] || die "the local cluster runs on Linux only. Elsewhere, use 'make test' and 'make kind-deploy'."
	((EUID == 0)) || die "the local cluster needs root, to create network namespaces and run containers.
Run it again as: sudo env \"PATH=\$PATH\" <command>"
}

# identity PID prints what tells a live process from a later one with the same number.
identity() {
	local stat fields
	{ stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
	read -ra fields <<<"${stat##*) }"
	[[ ${fields[0]} != Z ]] && echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

pid_of() { cut -d' ' -f1 "$STATE/run/$1.pid"; }

running() { [[ -s $STATE/run/$1.pid && $(identity "$(pid_of "$1")") == "$(<"$STATE/run/$1.pid")" ]]; }

# start NAME COMMAND... runs a daemon that keeps nothing of its caller's: no session, lock or pipe.
start() {
	local name=$1
	shift
	mkdir -p "$STATE"/{run,log}
	(
		for fd in /proc/"$BASHPID"/fd/*; do
			fd=${fd##*/}
			((fd <= 2)) || exec {fd}>&-
		done
		exec setsid env -i PATH="$PATH" HOME="$HOME" TAILSPAN_CACHE="$CACHE" DEV_STATE="${STATE##*/}" "$@"
	) </dev/null >"$STATE/log/$name.log" 2>&1 &
	identity $! >"$STATE/run/$name.pid" || die "$name did not start; see ${STATE##*/}/log/$name.log"
}

stopped() { ! running "$1"; }

# stop NAME kills a daemon. The node's one child is the init of a PID namespace, and takes all of it along.
stop() {
	if running "$1"; then
		local pid target
		pid=$(pid_of "$1")
		target=$pid
		[[ $1 != node ]] || target=$(ps -o pid= --ppid "$pid") || target=$pid
		kill -KILL $((target)) 2>/dev/null || true
		await 60 "$1 to stop" stopped "$1"
		# It stays in the process list until the machine's init reaps it, which not every init does.
		for _ in {1..30}; do [[ ! -e /proc/$pid ]] || sleep 0.1; done
	fi
	rm -f "$STATE/run/$1.pid"
}

# await SECONDS WHAT COMMAND... retries the command until it succeeds.
await() {
	local deadline=$((SECONDS + $1)) what=$2 output
	shift 2
	until output=$("$@" 2>&1); do
		((SECONDS < deadline)) || die "timed out waiting for $what; the logs are in ${STATE##*/}/log.${output:+$'\n'$output}"
		sleep 0.5
	done
}

# No namespace has a route to the user's HTTP proxy.
DIRECT=(env -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY)

on_node() { nsenter --target "$(pid_of node)" --net "${DIRECT[@]}" KUBECONFIG="$STATE/kubeconfig" PATH="$PROGRAMS/bin:$PATH" "$@"; }

# on_peer PEER-TAILNET COMMAND...
on_peer() { nsenter --target "$(pid_of "$1")" --net --mount --wd="$PWD" "${DIRECT[@]}" PATH="/run/bin:$PATH" "${@:2}"; }

# peer_ready PEER-TAILNET
peer_ready() { running "$1" && [[ -e $STATE/tailnets/$1.ready ]]; }

# It has no flags of its own, because kubectl takes none before a plugin's name.
kubectl() { on_node KUBECACHEDIR="$STATE/kubectl-cache" kubectl "$@"; }

ctr() {
	local pid
	pid=$(pid_of node)
	nsenter --target "$pid" --mount --pid="/proc/$pid/ns/pid_for_children" ctr --address /run/dev/containerd.sock --namespace k8s.io "$@"
}

# tailnet_setting TAILNET FIELD
tailnet_setting() { jq -er ".$2" "$STATE/tailnets/$1.json"; }

# api TAILNET METHOD PATH [BODY] calls a tailnet's API as its admin.
api() {
	on_node curl --silent --show-error --fail-with-body --max-time 30 --request "$2" \
		--header "Authorization: Bearer $(tailnet_setting "$1" adminToken)" \
		${4+--header "Content-Type: application/json" --data-binary "$4"} "$(tailnet_setting "$1" url)$3"
}
