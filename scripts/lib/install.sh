# shellcheck shell=bash
# Finds the programs that the scripts need, and installs missing ones with the least privilege.

# ensure_tool NAME CONDA_PACKAGES APT_PACKAGES CHECK...
#
# Returns once the command CHECK succeeds, having changed PATH if need be. Tries what is installed,
# then conda-forge (into the cache, with no privilege), then apt. Each list of packages is separated
# by spaces, and is empty where that source has none.
ensure_tool() {
    local name=$1 conda=$2 apt=$3
    shift 3
    local prefix=$CACHE/tools/$name

    "$@" >/dev/null 2>&1 && return
    [[ -d $prefix/bin ]] && try_prefix "$prefix" "$@" && return
    if [[ -n $conda ]] && have micromamba; then
        say "Installing $name from conda-forge into $prefix"
        conda_install "$prefix" "$conda" && try_prefix "$prefix" "$@" && return
    fi
    if [[ -n $apt ]] && have apt-get; then
        say "Installing $name with apt-get"
        apt_install "$apt" && hash -r && "$@" >/dev/null 2>&1 && return
    fi
    die "$name is missing or too old, and could not be installed." \
        "Install it yourself (conda-forge: ${conda:-none}; Debian: ${apt:-none}) and run this again."
}

# try_prefix PREFIX CHECK...: puts PREFIX first on PATH, and keeps it there only if CHECK succeeds.
try_prefix() {
    local before=$PATH
    export PATH=$1/bin:$PATH
    shift
    "$@" >/dev/null 2>&1 && return
    PATH=$before
    return 1
}

conda_install() {
    local packages
    read -ra packages <<<"$2"
    micromamba create --yes --quiet --root-prefix "$CACHE/conda" --prefix "$1" \
        --override-channels --channel conda-forge "${packages[@]}" >&2
}

apt_as_root() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    if ((EUID != 0)); then
        have sudo || return 1
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" "$@" >&2
}

apt_install() {
    local packages
    read -ra packages <<<"$1"
    apt_as_root update && apt_as_root install --yes --no-install-recommends "${packages[@]}"
}

# major_at_least MINIMUM COMMAND...: whether the first version that COMMAND prints is new enough.
major_at_least() {
    local minimum=$1 output
    shift
    output=$("$@" 2>&1) || return 1
    [[ $output =~ (version\ \"|v=)([0-9]+) ]] && ((BASH_REMATCH[2] >= minimum))
}

ensure_java() { ensure_tool java 'openjdk>=17' default-jre-headless major_at_least 17 java -version; }
ensure_maven() { ensure_tool maven maven maven mvn --version; }
ensure_redis() { ensure_tool redis 'redis-server=7' redis-server major_at_least 7 redis-server --version; }
has_openssl_3() { [[ $(openssl version) =~ ^OpenSSL\ [3-9] ]]; }
ensure_openssl() { ensure_tool openssl 'openssl>=3' openssl has_openssl_3; }
ensure_shellcheck() { ensure_tool shellcheck shellcheck shellcheck shellcheck --version; }
ensure_chromedriver() { ensure_tool chromedriver '' 'chromium chromium-driver' chromedriver --version; }
ensure_cargo() { ensure_tool rust rust '' cargo --version; }

# What the checks of deploy/, charts/ and docker-compose.yml run.
ensure_deployment_tools() {
    ensure_tool helm kubernetes-helm '' helm version
    ensure_tool kube-apiserver kubernetes-server '' kube-apiserver --version
    ensure_tool etcd etcd '' etcd --version
    ensure_tool docker-compose docker-compose '' has_compose
    ensure_promtool
    ensure_tool cargo-deny cargo-deny '' cargo-deny --version
    ensure_tool systemd-analyze '' systemd systemd-analyze --version
}

# conda-forge lacks it. Debian's package is only unpacked, as installing it would start a server.
ensure_promtool() {
    local prefix=$CACHE/tools/promtool
    if ! have promtool && [[ ! -x $prefix/bin/promtool ]] && have apt-get && apt_as_root update; then
        say "Unpacking promtool from Debian's package into $prefix"
        rm -rf "$prefix"
        mkdir -p "$prefix/bin"
        (
            cd "$prefix" || exit
            # It has a package of its own from Debian 13 on.
            apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus
            dpkg-deb --extract ./*.deb .
            mv usr/bin/promtool bin/
        ) >&2
    fi
    ensure_tool promtool '' '' promtool --version
}

# Version 1, which has no `ls`, is another program that lacks much of the file format.
has_compose() { docker-compose ls --help; }

# other_server NAME PROGRAM MAJOR: prints the path of a server that tests run beside the default
# Redis. It never goes on PATH, where it would take that one's place.
other_server() {
    local name=$1 program=$2 major=$3
    local prefix=$CACHE/tools/$name
    if major_at_least "$major" "$program" --version; then
        command -v "$program"
        return
    fi
    if ! major_at_least "$major" "$prefix/bin/$program" --version; then
        have micromamba || die "the tests need $program $major or later. Install micromamba, which" \
            "fetches it from conda-forge, or name the program as docs/testing.md describes."
        say "Installing $name from conda-forge into $prefix"
        conda_install "$prefix" "$program>=$major" || die "micromamba could not install $name."
    fi
    printf '%s\n' "$prefix/bin/$program"
}

has_rust_linters() { cargo fmt --version && cargo clippy --version; }

ensure_rust_linters() {
    # rustup's components match the compiler in use, so they are better than a second toolchain.
    if ! has_rust_linters >/dev/null 2>&1 && have rustup; then
        rustup component add rustfmt clippy >&2 || true
    fi
    ensure_tool rust rust '' has_rust_linters
}

# Debian ships the module that puts pip into a virtual environment in a package of its own.
has_python() { python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))'; }

# Exports EVENTWAIT_TEST_PYTHON: an interpreter with the packages of tests/python/requirements.txt.
ensure_python() {
    [[ -n ${EVENTWAIT_TEST_PYTHON:-} ]] && return
    local requirements=$ROOT/tests/python/requirements.txt checksum venv
    read -r checksum _ < <(cksum "$requirements")
    venv=$CACHE/python-$checksum
    # An environment cannot be renamed, so a mark tells a finished one from an interrupted one.
    if [[ ! -f $venv/finished || ! -x $venv/bin/python ]]; then
        ensure_tool python 'python>=3.10' python3-venv has_python
        say "Installing the Python packages into $venv"
        python3 -m venv --clear "$venv" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --requirement "$requirements" >&2 ||
            die "pip could not install the packages. Check the network, or the index in pip's settings."
        touch "$venv/finished"
    fi
    export EVENTWAIT_TEST_PYTHON=$venv/bin/python
}

# Prints the class path of the test broker, fetching its jars the first time.
kafka_classpath() {
    local pom=$ROOT/scripts/kafka/pom.xml checksum jars partial
    read -r checksum _ < <(cksum "$pom")
    jars=$CACHE/kafka-$checksum
    if [[ ! -d $jars ]]; then
        ensure_maven
        say "Fetching Apache Kafka into $jars"
        mkdir -p "$CACHE"
        # Renamed when whole, so that an interrupted download is never taken for a finished one.
        partial=$(mktemp -d "$jars.partial.XXXXXX")
        if ! mvn --batch-mode --quiet --file "$pom" -DoutputDirectory="$partial" \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2; then
            rm -rf "$partial"
            die "Maven could not fetch Kafka. Check the network, or the mirror in ~/.m2/settings.xml."
        fi
        if [[ -d $jars ]]; then rm -rf "$partial"; else mv "$partial" "$jars"; fi
    fi
    printf '%s\n' "$jars/*"
}

# Prints the path of the jar that runs the tests' schema registry, fetching it the first time.
registry_jar() {
    local version=2.3.1.Final partial
    local dir=$CACHE/apicurio-$version
    if [[ ! -d $dir ]]; then
        ensure_maven
        say "Fetching Apicurio Registry into $dir"
        mkdir -p "$CACHE"
        partial=$(mktemp -d "$dir.partial.XXXXXX")
        if ! (cd "$partial" && mvn --batch-mode --quiet -DoutputDirectory=. \
            -Dartifact="io.apicurio:apicurio-registry-app:$version:tar.gz:all" \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy &&
            tar -xzf ./*.tar.gz && rm ./*.tar.gz) >&2; then
            rm -rf "$partial"
            die "Maven could not fetch Apicurio Registry. Check the network, or the mirror in ~/.m2/settings.xml."
        fi
        if [[ -d $dir ]]; then rm -rf "$partial"; else mv "$partial" "$dir"; fi
    fi
    printf '%s\n' "$dir/apicurio-registry-app-$version-runner.jar"
}
