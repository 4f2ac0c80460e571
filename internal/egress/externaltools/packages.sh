# Prints the addresses that each package manager would use. It runs in a new
# sandbox with no network, in which any of them may be missing.
cd "$(mktemp -d)" || exit
{
  npm config get registry &
  yarn config get registry &
  gem sources &
  go env GOPROXY &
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
    CARGO_NET_RETRY=0 cargo fetch --manifest-path probe/Cargo.toml 2>&1 | grep -o 'http[^ ]*/config\.json' &
  wait
} 2>/dev/null
