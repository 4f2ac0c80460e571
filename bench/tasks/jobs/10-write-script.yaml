task: >-
  Write top.sh, so that `bash top.sh FILE N` prints the N most frequent words of FILE, one to a line, as in "the 3".
  A word is a run of letters, and is counted and printed in lower case. Words with the same count come in alphabetical order.
files:
  sample.txt: |
    The cat saw the dog. THE dog ran.
check: |
  [[ $(bash top.sh sample.txt 2) == $'the 3\ndog 2' ]]
  printf '  Pear, fig; pear!\n\nFIG apple-apple\n42 plum' >'two words.txt'
  [[ $(bash top.sh 'two words.txt' 9) == $'apple 2\nfig 2\npear 2\nplum 1' ]]
solution: |
  cat >top.sh <<'END'
  grep -oE '[[:alpha:]]+' "$1" | tr A-Z a-z | sort | uniq -c | sort -k1,1nr -k2 | awk -v n="$2" 'NR <= n { print $2, $1 }'
  END
mistake: |
  cat >top.sh <<'END'
  grep -oE '[[:alpha:]]+' "$1" | tr A-Z a-z | sort | uniq -c | sort -nr | awk -v n="$2" 'NR <= n { print $2, $1 }'
  END
