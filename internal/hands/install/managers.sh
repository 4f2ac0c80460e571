# Each function installs its arguments. All but apt's go to $WAKEFUL_PACKAGES.

# need COMMAND [PACKAGE] fails unless there is such a command, or apt can install it.
need() {
  command -v "$1" >/dev/null && return
  if [[ $# == 2 && ${WAKEFUL_SYSTEM-} == writable ]] && command -v apt-get >/dev/null; then
    install_apt "$2"
    return
  fi
  echo "There is no $1 in the sandbox. Its operator can install it, or allow an image that has it." >&2
  return 127
}

install_apt() {
  if [[ ${WAKEFUL_SYSTEM-} != writable ]]; then
    echo "apt cannot work on the host's own system, which sandboxes do not get to change." \
      "Start the server with --sandbox-image IMAGE, such as debian:12, and sandboxes have that as a writable root." >&2
    return 1
  fi
  need apt-get
  local apt=(apt-get -q -o APT::Sandbox::User=root -o APT::Update::Error-Mode=any -o "Acquire::https::CAInfo=${SSL_CERT_FILE-}")
  "${apt[@]}" update
  DEBIAN_FRONTEND=noninteractive "${apt[@]}" install --yes --no-install-recommends -- "$@"
  "${apt[@]}" clean
}

install_cargo() {
  need cargo cargo
  cargo install --root "$WAKEFUL_PACKAGES" -- "$@"
}

install_gem() {
  need gem ruby
  gem install --no-document --install-dir "$WAKEFUL_PACKAGES/gems" --bindir "$WAKEFUL_PACKAGES/bin" "$@"
}

install_go() {
  need go golang-go
  for name; do
    [[ $name == *@* ]] || name+=@latest
    GOBIN=$WAKEFUL_PACKAGES/bin go install -- "$name"
  done
}

install_npm() {
  need npm npm
  npm install --global --prefix "$WAKEFUL_PACKAGES" --no-audit --no-fund --no-update-notifier -- "$@"
}

# has_npm NAME@VERSION reports whether that very version is installed globally, beside a folder on PATH.
has_npm() {
  local folders folder manifest
  IFS=: read -ra folders <<<"$PATH"
  for folder in "${folders[@]}"; do
    manifest=$folder/../lib/node_modules/${1%@*}/package.json
    [[ -f $manifest && $(<"$manifest") =~ \"version\":\ *\"([^\"]*)\" && ${BASH_REMATCH[1]} == "${1##*@}" ]] && return
  done
  return 1
}

install_absent_npm() {
  local absent=()
  for name; do
    has_npm "$name" || absent+=("$name")
  done
  ((${#absent[@]} == 0)) || install_npm "${absent[@]}"
}

# In an environment that sees the system's packages, what an agent installs later goes to its home.
install_pip() {
  need python3 python3-pip
  local python=$WAKEFUL_PACKAGES/python
  python3 -m venv --without-pip --system-site-packages "$python"
  "$python/bin/python" -m pip --version >/dev/null 2>&1 || "$python/bin/python" -m ensurepip
  "$python/bin/python" -m pip install --disable-pip-version-check --no-input --progress-bar off -- "$@"
  for name in pip pip3; do
    [[ -e $python/bin/$name ]] || printf '#!/bin/sh\nexec "%s" -m pip "$@"\n' "$python/bin/python" >"$python/bin/$name"
    chmod +x "$python/bin/$name"
  done
}

