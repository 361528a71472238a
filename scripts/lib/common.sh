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

# Sets FEATURES, for cargo's --features. It is empty where the build can find the system's OpenSSL.
choose_openssl() {
    FEATURES=
    if [[ -n ${OPENSSL_DIR:-} ]] || "${PKG_CONFIG:-pkg-config}" --exists openssl 2>/dev/null; then
        return
    fi
    say "pkg-config does not find OpenSSL's headers, so the build compiles OpenSSL, which needs perl" \
        "and takes minutes. To avoid that, install pkg-config and libssl-dev (or openssl-devel)."
    # shellcheck disable=SC2034 # The scripts that source this file read it.
    FEATURES=vendored-openssl
    # With this variable set, the feature would do nothing.
    unset OPENSSL_NO_VENDOR
}
