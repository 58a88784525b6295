# Sourced by the scripts in hack/ and test/cluster/.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
BIN=$ROOT/bin
# Downloads live outside the checkout, so that every clone shares them.
CACHE=${TAILSPAN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tailspan}
KUBERNETES_VERSION=1.34.3
ETCD_VERSION=3.4.16
NAMESPACE=tailspan-system

say() { printf '==> %s\n' "$*" >&2; }

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

have() { command -v "$1" >/dev/null; }

# conda_env DIR SPEC... installs the packages into DIR, unless it holds exactly those already.
conda_env() {
	local dir=$1
	shift
	[[ $(cat "$dir/.specs" 2>/dev/null) != "$*" ]] || return 0
	have micromamba || die "micromamba is needed to install $*.
Get it from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html and put it on PATH."
	say "Installing $*"
	rm -rf "$dir"
	mkdir -p "$CACHE"
	micromamba create --yes --quiet --root-prefix "${MAMBA_ROOT_PREFIX:-$CACHE/mamba}" --prefix "$dir" \
		--override-channels --channel conda-forge "$@" >&2 || return
	echo "$*" >"$dir/.specs"
}
