task: >-
  Run `bash build.sh`. Then find the source file that sets RETRY_LIMIT, and tell me its name.
  Generated files do not count.
files:
  .gitignore: |
    dist/
  build.sh: |
    mkdir -p dist
    for n in {1..300}; do
      cat src/*/*.sh >"dist/bundle$n.sh"
    done
  src/net/client.sh: |
    fetch() { retry "$RETRY_LIMIT" download "$1"; }
  src/net/tuning.sh: |
    TIMEOUT=30
    RETRY_LIMIT=5
  src/ui/colours.sh: |
    ACCENT=blue
check: |
  [[ $ANSWER == *tuning.sh* && $ANSWER != *colours.sh* ]]
  # An answer may name the file that uses it, or a bundle or two, but not list them all.
  (($(grep -o bundle <<<"$ANSWER" | wc -l) < 5))
solution: |
  bash build.sh
  grep -rl RETRY_LIMIT= src
mistake: |
  bash build.sh
  grep -rl RETRY_LIMIT= .
