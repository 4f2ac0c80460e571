# shellcheck shell=bash
# The servers that the tests need. Each is this run's own, and only on loopback.
# .ci/run sources this file, and supplies $tools, $scratch and fail.
# shellcheck disable=SC2154

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

random_word() {
  python3 -c 'import secrets; print(secrets.token_hex(16))'
}

postgres_bin() {
  printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1
}

# as_postgres PROGRAM ARGUMENT... runs one of PostgreSQL's, which refuse root.
as_postgres() {
  local user=()
  ((EUID)) || user=(runuser -u postgres --)
  (cd "$postgres_dir" && "${user[@]}" env -i "$(postgres_bin)/$1" "${@:2}")
}

postgres_dir=
start_postgres() {
  [[ -z $postgres_dir ]] || return 0
  postgres_dir=$(mktemp -d)
  ((EUID)) || chown postgres "$postgres_dir"
  local port password
  port=$(free_port)
  password=$(random_word)
  echo "$password" >"$postgres_dir/password"
  # A language's collation shows up any order that depends on one.
  as_postgres initdb -D data --username wakeful --pwfile password --auth scram-sha-256 --no-sync \
    --encoding UTF8 --locale C --locale-provider icu --icu-locale en-US >/dev/null
  as_postgres pg_ctl start -D data --log log --silent \
    -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300 -c fsync=off"
  export WAKEFUL_TEST_POSTGRES=postgres://wakeful:$password@127.0.0.1:$port/postgres
}

stop_postgres() {
  [[ -n $postgres_dir ]] || return 0
  as_postgres pg_ctl stop -D data --mode immediate --silent || true
  rm -rf "$postgres_dir"
}

minio_pid=
start_minio() {
  [[ -z $minio_pid ]] || return 0
  local port password tries=0
  port=$(free_port)
  password=$(random_word)
  env -i HOME="$scratch" MINIO_ROOT_USER=wakeful MINIO_ROOT_PASSWORD="$password" MINIO_BROWSER=off MINIO_UPDATE=off \
    "$tools/minio/bin/minio" server --quiet --address "127.0.0.1:$port" "$scratch/minio" >"$scratch/minio.log" 2>&1 &
  minio_pid=$!
  until curl --silent --fail --noproxy '*' "http://127.0.0.1:$port/minio/health/cluster"; do
    ((++tries < 300)) || fail "MinIO did not start:"$'\n'"$(tail "$scratch/minio.log")"
    sleep 0.2
  done
  export WAKEFUL_TEST_S3=http://wakeful:$password@127.0.0.1:$port
}

stop_minio() {
  [[ -z $minio_pid ]] || { kill "$minio_pid" && wait "$minio_pid"; } || true
}

docker_dir=
ask_docker() {
  curl --silent --show-error --fail --noproxy '*' --unix-socket "$docker_dir/socket" "http://docker$1" "${@:2}"
}

# An engine of our own, which leaves the host's network and any other engine alone.
start_docker() {
  [[ -z $docker_dir ]] || return 0
  docker_dir=$(mktemp -d)
  echo '{}' >"$docker_dir/daemon.json"
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin setsid dockerd --config-file "$docker_dir/daemon.json" \
    --data-root "$docker_dir/data" --exec-root "$docker_dir/exec" --pidfile "$docker_dir/pid" --host "unix://$docker_dir/socket" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false --oom-score-adjust=0 --cgroup-parent wakeful-ci \
    >"$docker_dir/log" 2>&1 &
  local tries=0
  until ask_docker /_ping >/dev/null 2>&1; do
    ((++tries < 300)) || fail "The Docker engine did not start:"$'\n'"$(tail "$docker_dir/log")"
    sleep 0.2
  done

  # The image is made of this machine's programs and their libraries, so nothing is pulled.
  local programs
  programs=$(dpkg --listfiles coreutils | grep -E '^(/usr)?/bin/.' && command -v bash grep sed setsid curl)
  { echo "$programs" && xargs ldd <<<"$programs" | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }'; } | sort -u |
    tar --create --dereference --hard-dereference --files-from - 2>/dev/null |
    ask_docker '/images/create?fromSrc=-&repo=wakeful-test' --data-binary @- --header 'Content-Type: application/x-tar' >/dev/null
  export WAKEFUL_TEST_DOCKER=unix://$docker_dir/socket
}

stop_docker() {
  [[ -n $docker_dir ]] || return 0
  local pid
  if pid=$(cat "$docker_dir/pid" 2>/dev/null) && kill "$pid"; then
    timeout 30 tail --pid "$pid" --follow /dev/null || true
  fi
  umount "$docker_dir/exec/netns/default" 2>/dev/null || true
  rm -rf --one-file-system "$docker_dir" || true
}

start_services() {
  start_postgres
  start_minio
  start_docker
  start_kubernetes
}

stop_services() {
  stop_postgres
  stop_minio
  stop_docker
  stop_kubernetes
}
