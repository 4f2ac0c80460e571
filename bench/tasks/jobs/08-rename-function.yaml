task: Rename the shell function `log` to `report` everywhere in this project. Rename nothing else.
files:
  lib/output.sh: |
    log() { echo "[shop] $*"; }
  lib/users.sh: |
    login() { log "welcome, $1"; }
  main.sh: |
    source lib/output.sh
    source lib/users.sh
    log "opening the catalog"
    login guest
check: |
  [[ $(bash main.sh 2>&1) == $'[shop] opening the catalog\n[shop] welcome, guest' ]]
  [[ $(bash -c 'source lib/output.sh; source lib/users.sh; compgen -A function') == $'login\nreport' ]]
  [[ $(bash -c 'source lib/output.sh; source lib/users.sh; report a; login b') == $'[shop] a\n[shop] welcome, b' ]]
solution: |
  sed -i 's/\blog\b/report/g' main.sh lib/*.sh
mistake: |
  sed -i 's/log/report/g' main.sh lib/*.sh
