# shellcheck shell=bash
# Starts and stops one Kafka and one Redis on loopback. Their data, logs and process ids are kept in
# one directory, which each function takes as its first argument.

# Below the range that systems hand out to clients. Whether a port is free is learned by binding it:
# asking first would leave a gap in which another process could take it.
random_port() { echo $((10000 + RANDOM % 22000)); }

# spawn DIR NAME COMMAND...: in a process group of its own, so that it can outlive the terminal.
spawn() {
    local dir=$1 name=$2
    shift 2
    : >"$dir/$name.log"
    (
        set -m
        nohup "$@" </dev/null >>"$dir/$name.log" 2>&1 &
        echo $! >"$dir/$name.pid"
    )
}

# A recorded id may since have gone to another process, so the command line must name DIR too.
is_running() {
    local dir=$1 name=$2 pid command
    [[ -f $dir/$name.pid ]] || return 1
    pid=$(<"$dir/$name.pid")
    if [[ -d /proc/self ]]; then
        command=$(tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline")
    else
        command=$(ps -ww -o args= -p "$pid")
    fi
    [[ $command == *"$dir"* ]]
}

# await_log DIR NAME TEXT: succeeds when the server logs TEXT, and fails if its port was taken.
await_log() {
    local dir=$1 name=$2 text=$3 limit=$((SECONDS + 180))
    while ((SECONDS < limit)); do
        sleep 0.1
        grep -q "$text" "$dir/$name.log" && return
        if grep -q 'Address already in use' "$dir/$name.log"; then
            stop_server "$dir" "$name"
            return 1
        fi
        kill -0 "$(<"$dir/$name.pid")" 2>/dev/null || break
    done
    tail -n 40 "$dir/$name.log" >&2
    die "$name did not start; the end of its log is above."
}

start_redis() {
    local dir=$1 port
    for _ in 1 2 3 4 5; do
        port=$(random_port)
        spawn "$dir" redis redis-server --bind 127.0.0.1 --port "$port" --dir "$dir" \
            --save '' --appendonly no --maxmemory-policy noeviction --set-proc-title no
        if await_log "$dir" redis 'Ready to accept connections'; then
            export EVENTWAIT_TEST_REDIS=redis://127.0.0.1:$port
            return
        fi
    done
    die "found no free port for Redis."
}

# start_kafka DIR [VARIANT]: VARIANT.args and VARIANT.properties override the tests' settings.
start_kafka() {
    local dir=$1 variant=${2:-} settings=$ROOT/scripts/kafka port controller
    local java=(java "@$settings/jvm.args" ${variant:+"@$settings/$variant.args"}
        -cp "$EVENTWAIT_TEST_KAFKA_CLASSPATH")
    for _ in 1 2 3 4 5; do
        port=$(random_port)
        controller=$((port + 1))
        sed -e "s|@NODE_ID@|1|; s|@REPLICAS@|1|; s|@VOTERS@|1@127.0.0.1:$controller|" \
            -e "s|@PORT@|$port|; s|@CONTROLLER_PORT@|$controller|; s|@DATA_DIR@|$dir/kafka|" \
            "$settings/server.properties" ${variant:+"$settings/$variant.properties"} \
            >"$dir/kafka.properties"
        rm -rf "$dir/kafka"
        "${java[@]}" kafka.tools.StorageTool format --config "$dir/kafka.properties" \
            --cluster-id ZXZlbnR3YWl0LXRlc3RzAA >"$dir/kafka.log" 2>&1 ||
            die "could not format Kafka's storage: $(<"$dir/kafka.log")"
        spawn "$dir" kafka "${java[@]}" kafka.Kafka "$dir/kafka.properties"
        if await_log "$dir" kafka 'Kafka Server started'; then
            export EVENTWAIT_TEST_KAFKA=127.0.0.1:$port
            return
        fi
    done
    die "found no free port for Kafka."
}

# The data is thrown away, so an orderly shutdown would only be slower.
stop_server() {
    local dir=$1 name=$2 limit=$((SECONDS + 20))
    is_running "$dir" "$name" || return 0
    kill -KILL "$(<"$dir/$name.pid")"
    while is_running "$dir" "$name" && ((SECONDS < limit)); do sleep 0.05; done
}

stop_servers() {
    stop_server "$1" kafka
    stop_server "$1" redis
    rm -rf "$1"
}
