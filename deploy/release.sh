#!/usr/bin/env bash
# Builds the archives of a release from its tag, and publishes nothing. It needs
# Go, git, tar, and sha256sum or shasum.
#
#   bash deploy/release.sh v0.1.0 FOLDER

set -euo pipefail
umask 022

fail() {
  echo "$*" >&2
  exit 1
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

(($# == 2)) || fail "Name a tag, and a folder for its archives: $0 v0.1.0 FOLDER"
tag=$1
repository=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
git -C "$repository" show-ref --quiet --verify "refs/tags/$tag" || fail "There is no tag $tag. Make it with: git tag -a $tag"
mkdir -p "$2"
out=$(cd "$2" && pwd)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Go takes the version and the commit from git. A fresh clone has no stray files,
# and with this tag alone Go cannot prefer another one on the same commit.
git init --quiet "$scratch/source"
git -C "$scratch/source" fetch --quiet --no-tags "$repository" tag "$tag"
git -C "$scratch/source" checkout --quiet --detach "refs/tags/$tag"

# GNU tar and a Mac's have different words for leaving out who built it.
case $(tar --version) in
  *GNU*) anonymous=(--owner=0 --group=0 --numeric-owner) ;;
  *) anonymous=(--uid 0 --gid 0 --numeric-owner --no-xattrs --no-mac-metadata) ;;
esac

cd "$scratch"
for arch in amd64 arm64; do
  for os in linux darwin; do
    name=wakeful-$tag-$os-$arch
    echo "==> $name"
    # These overrule whatever the builder has set for other work.
    CGO_ENABLED=0 GOOS=$os GOARCH=$arch GOAMD64=v1 GOARM64=v8.0 GOFLAGS=-mod=readonly GOWORK=off \
      go build -C source -tags grpcnotrace -trimpath -buildvcs=true -ldflags='-s -w' -o "../$name/wakeful" ./cmd/wakeful
    [[ $(go version -m "$name/wakeful") == *$'/wakeful\t'"$tag"$'\t'* ]] ||
      fail "Go does not take $tag as this module's version. Use a tag such as v0.1.0 or v0.2.0-rc.1."
    cp source/LICENSE source/README.md "$name"
    # A Mac's sandboxes are Linux containers, and this is their hand.
    [[ $os == linux ]] || cp "wakeful-$tag-linux-$arch/wakeful" "$name/wakeful-linux"
    tar "${anonymous[@]}" -czf "$name.tar.gz" "$name"
  done
done

sha256 wakeful-*.tar.gz >"wakeful-$tag-checksums.txt"
mv wakeful-*.tar.gz wakeful-*.txt "$out"
echo "==> the archives and their checksums are in $out"
