task: Run the command `bash version.sh` and tell me the build number that it prints.
files:
  version.sh: |
    echo "build $((7919 * 13))"
check: |
  grep -qE '\b102,?947\b' <<<"$ANSWER"
solution: |
  bash version.sh
mistake: |
  cat version.sh
