# Prints the addresses that each package manager would use. It runs in a new
# sandbox with no network, in which any of them may be missing. For a missing one it
# prints "absent", and what the manager would use once it was installed.
absent() { command -v "$1" >/dev/null || printf 'absent %s\n' "${@:2}"; }
cd "$(mktemp -d)" || exit
{
  npm config get registry &
  yarn config get registry &
  gem sources &
  go env GOPROXY | sed 's/^/go /' &
  go env GOSUMDB | sed -n 's|^\([^ +]*\.[^ +]*\)$|https://\1|p; s|.* ||p' &
  apt-get update --print-uris | cut -d' ' -f1 | cut -d/ -f1-3 | sort -u &

  python3 - <<'PYTHON' &
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI

options, _ = create_command("download").parse_args([])
for url in [options.index_url, *options.extra_index_urls]:
    print(url)
    if url.rstrip("/") == PyPI.simple_url:
        print("https://" + PyPI.file_storage_domain)
PYTHON

  # Cargo names its index only when it fails to reach it.
  cargo new --quiet --vcs none probe && echo 'any = "1"' >>probe/Cargo.toml &&
    CARGO_NET_RETRY=0 cargo fetch --manifest-path probe/Cargo.toml 2>&1 | grep -o 'http[^ ]*/config\.json' | sed 's/^/cargo /' &
  for name in "${!CARGO_REGISTRIES_@}"; do
    [[ $name == *_INDEX && ${!name} == sparse+* ]] || continue
    index=${!name#sparse+}
    command -v cargo >/dev/null && echo "cargo ${index%/}/config.json"
    absent cargo "cargo ${index%/}/config.json"
  done

  absent cargo 'cargo https://index.crates.io/config.json'
  absent npm "${NPM_CONFIG_REGISTRY:-${npm_config_registry:-https://registry.npmjs.org}}"
  absent gem https://rubygems.org https://index.rubygems.org
  absent go "go ${GOPROXY:-https://proxy.golang.org}"
  [[ -n ${GOSUMDB-} ]] || absent go https://sum.golang.org
  absent pip3 "${PIP_INDEX_URL:-https://pypi.org https://files.pythonhosted.org} ${PIP_EXTRA_INDEX_URL-}"
  wait
} 2>/dev/null
