# From the repository's root, with BuildKit:
#
#   docker build -f deploy/Dockerfile -t eventwait .

FROM rust:1.95.0-slim-trixie AS build

# The binary links Debian's OpenSSL, and so has Debian's patches at the next uncached build.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ libssl-dev make pkg-config \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src

COPY Cargo.toml Cargo.lock LICENSE ./
# Cargo refuses a manifest whose benchmarks are missing, even when it does not build them.
COPY benches benches
COPY examples/definitions examples/definitions
COPY src src

# The caches keep the dependencies between builds. Cargo goes by modification times, which COPY
# preserves, so without `touch` it could take a cached build of other sources for one of these.
ARG TARGETARCH
RUN --mount=type=cache,id=eventwait-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=eventwait-target-$TARGETARCH,target=/src/target,sharing=locked \
    touch src/lib.rs src/main.rs \
    && cargo build --release --locked --bin eventwait \
    && cp target/release/eventwait eventwait

# The image holds the binary, the libraries that it loads, and the authorities to trust, which
# rustls finds in /etc/ssl and OpenSSL through /usr/lib/ssl. Each Debian package that gave a file
# leaves its licence, and its version where vulnerability scanners look for it.
RUN set -eu; \
    install -D -m 755 eventwait image/usr/local/bin/eventwait; \
    install -D -m 644 LICENSE image/usr/share/doc/eventwait/LICENSE; \
    packages=ca-certificates; \
    for library in $(ldd eventwait | grep -o '/[^ ]*'); do \
        install -D -m 755 "$library" "image$library"; \
        file=$(realpath "$library"); \
        owner=$(dpkg-query --search "*${file#/usr}"); \
        packages="$packages ${owner%%:*}"; \
    done; \
    mkdir -p image/var/lib/dpkg/status.d image/usr/lib/ssl; \
    for package in $packages; do \
        dpkg-query --status "$package" > "image/var/lib/dpkg/status.d/$package"; \
        cp --parents "/usr/share/doc/$package/copyright" image; \
    done; \
    cp --parents --recursive --dereference \
        /etc/ssl/certs/ca-certificates.crt /etc/os-release /etc/debian_version \
        /usr/share/common-licenses image; \
    ln -s ../../../etc/ssl/certs/ca-certificates.crt image/usr/lib/ssl/cert.pem; \
    echo 'hosts: files dns' > image/etc/nsswitch.conf; \
    echo 'eventwait:x:65532:65532::/:/sbin/nologin' > image/etc/passwd; \
    echo 'eventwait:x:65532:' > image/etc/group

FROM scratch

LABEL org.opencontainers.image.title="eventwait" \
      org.opencontainers.image.licenses="Apache-2.0"

COPY --from=build /src/image /

# Numeric, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV EVENTWAIT_HTTP=0.0.0.0:8080
EXPOSE 8080

HEALTHCHECK --interval=10s --timeout=5s --start-period=60s --retries=3 \
    CMD ["/usr/local/bin/eventwait", "ready"]

ENTRYPOINT ["/usr/local/bin/eventwait"]
CMD ["serve"]
