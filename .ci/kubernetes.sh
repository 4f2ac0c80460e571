# shellcheck shell=bash
# A Kubernetes API server for the tests, on loopback, and the tools that check
# deploy/. It has no kubelet: internal/testing/testkube stands in for one.
# .ci/run sources this file, and supplies $tools and fail.
# shellcheck disable=SC2154

readonly kubernetes_tools=$tools/kubernetes

kubernetes_dir=
kubernetes_pids=()

# kubernetes_daemon PROGRAM ARGUMENT... starts one in the background.
kubernetes_daemon() {
  env -i "$kubernetes_tools/bin/$1" "${@:2}" >"$kubernetes_dir/$1.log" 2>&1 &
  kubernetes_pids+=($!)
}

start_kubernetes() {
  [[ -z $kubernetes_dir ]] || return 0
  [[ -x $kubernetes_tools/bin/kube-apiserver ]] || fail "There is no kube-apiserver in $kubernetes_tools/bin. Run: bash .ci/run setup"
  kubernetes_dir=$(mktemp -d)
  local dir=$kubernetes_dir api store peer token
  read -r api store peer < <(python3 -c '
import socket
print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]])')
  token=$(openssl rand -hex 32)
  echo "$token,admin,admin,system:masters" >"$dir/tokens"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=wakeful-test \
    -addext subjectAltName=IP:127.0.0.1 -keyout "$dir/key" -out "$dir/cert" 2>/dev/null

  kubernetes_daemon etcd --data-dir "$dir/etcd" --unsafe-no-fsync \
    --listen-client-urls "http://127.0.0.1:$store" --advertise-client-urls "http://127.0.0.1:$store" \
    --listen-peer-urls "http://127.0.0.1:$peer" --initial-advertise-peer-urls "http://127.0.0.1:$peer" \
    --initial-cluster "default=http://127.0.0.1:$peer"
  # No controller runs, so no namespace gets the default account that the ServiceAccount plugin demands.
  kubernetes_daemon kube-apiserver --etcd-servers "http://127.0.0.1:$store" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$api" --endpoint-reconciler-type none \
    --tls-cert-file "$dir/cert" --tls-private-key-file "$dir/key" --token-auth-file "$dir/tokens" --authorization-mode RBAC \
    --service-account-issuer wakeful-test --service-account-key-file "$dir/cert" --service-account-signing-key-file "$dir/key" \
    --service-cluster-ip-range 10.0.0.0/24 --disable-admission-plugins ServiceAccount
  local tries=0
  until curl --silent --fail --max-time 10 --noproxy '*' --cacert "$dir/cert" --header "Authorization: Bearer $token" \
    "https://127.0.0.1:$api/readyz" >/dev/null; do
    ((++tries < 240)) || fail "The Kubernetes API server did not start:"$'\n'"$(tail "$dir"/*.log)"
    sleep 0.5
  done

  echo "https://127.0.0.1:$api" >"$dir/url"
  echo "$token" >"$dir/token"
  ln -s "$kubernetes_tools/bin" "$dir/bin"
  export WAKEFUL_TEST_KUBERNETES=$dir
}

stop_kubernetes() {
  [[ -n $kubernetes_dir ]] || return 0
  kill -KILL "${kubernetes_pids[@]}" 2>/dev/null || true
  wait "${kubernetes_pids[@]}" 2>/dev/null || true
  rm -rf "$kubernetes_dir"
}
