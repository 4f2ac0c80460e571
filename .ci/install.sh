# shellcheck shell=bash
# Installs what the checks need. Whatever is already there is left alone.
# .ci/run sources this file, and supplies $tools and fail.
# shellcheck disable=SC2154,SC2034

readonly golangci_lint=2.12.2
readonly gotestsum=gotest.tools/gotestsum@v1.13.0

# go_tool PACKAGE@VERSION prints the path of that program, which it builds
# unless this very version is at hand.
go_tool() {
  local name=${1%@*} version=${1#*@} dir
  name=${name##*/}
  for dir in "$(go env GOPATH)/bin" "$tools/bin"; do
    if [[ $(go version -m "$dir/$name" 2>/dev/null | awk '$1 == "mod" { print $3 }') == "$version" ]]; then
      echo "$dir/$name"
      return
    fi
  done
  GOFLAGS='' GOBIN=$tools/bin go install "$1" >&2 && echo "$tools/bin/$name"
}

# debian COMMAND:PACKAGE... installs the packages whose commands are missing.
debian() {
  local pair missing=()
  for pair; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi
}

# conda FOLDER COMMAND:PACKAGE... installs the packages from conda-forge into
# $tools/FOLDER, unless their commands are there.
conda() {
  local prefix=$tools/$1 pair absent='' packages=()
  for pair in "${@:2}"; do
    packages+=("${pair#*:}")
    [[ -x $prefix/bin/${pair%:*} ]] || absent=${pair%:*}
  done
  [[ -n $absent ]] || return 0
  command -v micromamba >/dev/null || fail "The checks need $absent. Install micromamba, or put $absent in $prefix/bin."
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
}

install_postgres() {
  [[ ! -x $(postgres_bin)/initdb ]] || return 0
  # Left alone, the package would make a cluster of its own and start it.
  debian pg_createcluster:postgresql-common
  mkdir -p /etc/postgresql-common/createcluster.d
  echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/wakeful-ci.conf
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql
  rm /etc/postgresql-common/createcluster.d/wakeful-ci.conf
}

install_python() {
  [[ -x $tools/python/bin/python ]] || python3 -m venv "$tools/python"
  "$tools/python/bin/python" -m pip install --quiet --disable-pip-version-check --requirement .ci/requirements.txt
}

install_node() {
  npm --prefix examples/typescript ci --ignore-scripts --no-audit --no-fund --loglevel=error
  # Only its types are needed here, and installing again would undo a benchmark's slow build.
  [[ -d bench/node/node_modules ]] || npm --prefix bench/node ci --ignore-scripts --no-audit --no-fund --loglevel=error
}

# install_programs NAME... installs those built-in agent programs, at their pinned versions, and a Node for them.
install_programs() {
  local name package prefix
  conda programs/node node:nodejs=22
  for name; do
    package=$(sed -n "s|.*Package *= \"\(.*\)\" *// $name\$|\1|p" internal/brain/recipe/recipe.go)
    prefix=$tools/programs/$name
    [[ $(cat "$prefix/installed" 2>/dev/null) != "$package" ]] || continue
    rm -rf "$prefix"
    PATH=$tools/programs/node/bin:$PATH npm install --global --prefix "$prefix" --no-audit --no-fund --loglevel=error "$package"
    echo "$package" >"$prefix/installed"
  done
}

install_tools() {
  # The sandbox tests need the first line, environments install their packages
  # with the second, and the third is for the tests of the console and of deploy/.
  debian git:git curl:curl unshare:util-linux ps:procps dockerd:docker.io \
    /usr/bin/pip3:python3-pip /usr/bin/gem:ruby cargo:cargo-web \
    chromium:chromium openssl:openssl systemd-analyze:systemd
  # The programs that tests run in a sandbox.
  debian mvn:maven ssh:openssh-client wget:wget
  [[ -d /usr/lib/python3/dist-packages/boto3 ]] || debian boto3:python3-boto3
  debian docker-credential-pass:golang-docker-credential-helpers pass:pass gpg:gnupg
  install_postgres
  debian /usr/sbin/pgbouncer:pgbouncer
  conda minio minio:minio-server
  conda kubernetes kube-apiserver:kubernetes-server=1.34.3 etcd:etcd helm:kubernetes-helm docker-compose:docker-compose
  # Building golangci-lint from its source would take minutes. The folder's name makes a new version replace the old.
  conda "lint-$golangci_lint" "golangci-lint:golangci-lint=$golangci_lint" shellcheck:shellcheck=0.11.0
  install_python
  install_node
  install_programs codex
  go_tool "$gotestsum" >/dev/null
}
