# shellcheck shell=bash
# What every script needs: where things are, and how to talk to the user.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/eventwait
export ROOT CACHE

# Progress goes to stderr, so that stdout can be given to `eval`.
say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# Building the vendored OpenSSL takes minutes, so the system's is used where there is one.
prefer_system_openssl() {
    if have pkg-config && pkg-config --exists openssl; then
        export OPENSSL_NO_VENDOR=${OPENSSL_NO_VENDOR:-1}
    fi
}
