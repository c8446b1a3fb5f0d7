# What every script here starts with. Sourced, never run.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scripts=$root/scripts
target=${CARGO_TARGET_DIR:-$root/target}
[[ $target == /* ]] || target=$PWD/$target

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }
sha256() { if have sha256sum; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1; }

# Whether the Rust on PATH is as new as the workspace asks, and has a linker.
rust_on_path_serves() {
    local needed found
    have cargo && have cc || return 1
    needed=$(sed -n 's/^rust-version = "1\.\([0-9]*\).*/\1/p' "$root/Cargo.toml")
    found=$(rustc --version 2>/dev/null | sed -n 's/^rustc 1\.\([0-9]*\).*/\1/p')
    [[ -n $found ]] && ((found >= needed))
}

# Whether the cargo on PATH can run this subcommand. Minimal toolchains lack clippy and rustfmt.
cargo_on_path_has() {
    [[ $1 != clippy && $1 != fmt ]] || cargo "$1" --version &>/dev/null
}

# Switches this process to the compiler and linker of environment.yml.
use_environment_rust() {
    local prefix linkers
    prefix=$("$scripts/environment")
    # Cargo prefers the subcommands in its home, such as rustup's clippy, unless PATH ranks them.
    export PATH=$prefix/bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    export RUSTC=$prefix/bin/rustc RUSTDOC=$prefix/bin/rustdoc
    linkers=("$prefix"/bin/*-conda-linux-gnu-cc)
    if [[ -x ${linkers[0]} ]]; then
        export CC=${linkers[0]} AR=${linkers[0]%cc}ar
        CONDA_PREFIX=$prefix source "$prefix/etc/conda/activate.d/rust.sh"
    fi
}

# Prints the folder that the link $1 leads to. If there is none yet, `$2 DIR` first installs DIR/prefix.
#
# An environment cannot be moved, so each run installs into a folder of its own, and the first to
# finish publishes it with the link. No lock is needed, and none sees half an environment.
install_once() {
    if [[ ! -d $1/bin ]]; then
        mkdir -p "${1%/*}"
        [[ ! -L $1 || -d $1/bin ]] || rm -f "$1"
        attempt=$(mktemp -d "$1.XXXXXX")
        trap 'rm -rf "$attempt"' EXIT
        "$2" "$attempt"
        if ln -sn "$attempt/prefix" "$1" 2>/dev/null; then trap - EXIT; fi
    fi
    readlink "$1"
}
