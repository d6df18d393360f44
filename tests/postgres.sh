#!/usr/bin/env bash
# A throwaway PostgreSQL on loopback.
#
#   postgres.sh with [--durable] COMMAND…   Runs COMMAND with a new server at $TEST_DATABASE_URL. Only a
#                                           durable one flushes its commits to the disk. Any other offers TLS.
#   postgres.sh stop fast|immediate         For COMMAND: stops that server, cleanly or as a crash would.
#   postgres.sh start                       For COMMAND: starts it again.
set -euo pipefail

fail() {
    echo "postgres.sh: $1" >&2
    exit 1
}

# Debian keeps the server's programs off PATH.
initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
[ -x "$initdb" ] || initdb=$(command -v initdb) || fail "found no initdb; try: apt-get install postgresql"

# PostgreSQL refuses to run as root.
as_owner() (
    cd "$TEST_DATABASE_FOLDER"
    [ "$(id -u)" != 0 ] || set -- runuser -u nobody -- "$@"
    "$@"
)

control() {
    as_owner "$(dirname "$initdb")/pg_ctl" --pgdata data --silent --wait "$@" </dev/null >/dev/null
}

start() {
    control start --log log
}

configure() {
    printf '%s\n' "$@" >>"$TEST_DATABASE_FOLDER/data/postgresql.conf"
}

clean_up() {
    control stop --mode immediate 2>/dev/null || true
    rm -rf "$TEST_DATABASE_FOLDER"
}

with() {
    local fsync=off tls=on password port
    if [ "${1-}" = --durable ]; then
        fsync=on tls=off
        shift
    fi
    [ $# -gt 0 ] || fail "with needs a command"
    TEST_DATABASE_FOLDER=$(mktemp -d "${TMPDIR:-/tmp}/gateway-postgres-XXXXXX")
    export TEST_DATABASE_FOLDER
    trap clean_up EXIT
    trap 'exit 130' HUP INT TERM

    # Its superuser can run programs, so other users of the machine are kept out.
    password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    echo "$password" >"$TEST_DATABASE_FOLDER/password"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=database \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
        -keyout "$TEST_DATABASE_FOLDER/key.pem" -out "$TEST_DATABASE_FOLDER/certificate.pem" 2>/dev/null
    [ "$(id -u)" != 0 ] || chown -R nobody "$TEST_DATABASE_FOLDER"
    as_owner "$initdb" --pgdata data --username gateway --pwfile password --auth password \
        --encoding UTF8 --locale C.UTF-8 --no-sync >/dev/null
    configure "listen_addresses = '127.0.0.1'" "unix_socket_directories = ''" "max_connections = 1000" "fsync = $fsync"
    # By default a server that is restarted every few seconds would never vacuum.
    [ $fsync = off ] || configure "autovacuum_naptime = 5s"
    configure "ssl = $tls" "ssl_cert_file = '../certificate.pem'" "ssl_key_file = '../key.pem'"

    # Below the ports of outgoing connections, so that none takes it while the server is stopped.
    for _ in {1..10}; do
        port=$((20000 + RANDOM % 12000))
        configure "port = $port"
        if start 2>/dev/null; then
            TEST_DATABASE_URL="postgres://gateway:$password@127.0.0.1:$port/postgres" "$@"
            return
        fi
    done
    fail "the server did not start: $(tail -n 5 "$TEST_DATABASE_FOLDER/log")"
}

case "${1-}" in
with) with "${@:2}" ;;
start) start ;;
stop) control stop --mode "${2:?fast or immediate}" ;;
*) fail "usage: with [--durable] COMMAND… | stop fast|immediate | start" ;;
esac
