# What the demos start with. Sourced, never run.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

pintle=$target/debug/pintle
built=$target/components
work=$(mktemp -d "${TMPDIR:-/tmp}/pintle-demo.XXXXXX")
export KUBECACHEDIR=$work/kubectl-cache

# Hosts come before clusters, so that none sees its API server go.
running=()
clean_up() {
    local pid
    for pid in ${running[@]+"${running[@]}"}; do
        kill "$pid" 2>/dev/null && wait "$pid" || true
    done
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

step() { printf '\n== %s\n' "$*"; }

show() {
    printf '$ %s\n' "$*"
    "$@"
}

all_running() {
    local pid
    for pid in "${running[@]}"; do kill -0 "$pid" 2>/dev/null || return 1; done
}

give_up() {
    tail -n 20 "$work"/*.log >&2
    die "$*"
}

# Waits until a command prints something that matches a pattern.
await() {
    local pattern=$1 deadline=$((SECONDS + 180))
    shift
    until [[ $("$@" 2>/dev/null) =~ $pattern ]]; do
        all_running || give_up "a cluster or a host stopped"
        ((SECONDS < deadline)) || give_up "\`$*\` never printed $pattern"
        sleep 0.2
    done
}

stay_up() {
    trap 'exit 0' INT
    while all_running; do sleep 1; done
    give_up "a cluster or a host stopped"
}
