# What every recipe's script begins with. Clients see what a failed script writes to standard error.
# shellcheck disable=SC2034

fail() {
  echo "$*" >&2
  exit 1
}

# find_program COMMAND [PACKAGE] sets $program to the command's path. The installed packages
# come first, since PATH begins with folders in which the agent installs its own tools.
find_program() {
  program=${WAKEFUL_PACKAGES-}/bin/$1
  [[ -n ${WAKEFUL_PACKAGES-} && -x $program ]] && return
  program=$(type -P -- "$1") && return
  if [[ -n ${2-} ]]; then
    fail "There is no $1 in the sandbox, and Wakeful could not install it there. A provider with no packages," \
      "such as Kubernetes, needs it in the image: npm install --global $2"
  fi
  fail "There is no $1 in the sandbox. List its package under the harness's packages, put it in the image," \
    "or show its folder to sandboxes with --sandbox-mount."
}

# need_node MAJOR PROGRAM fails unless the sandbox has that version of Node, or a later one.
need_node() {
  local version fix="Give the server an image that has it (--sandbox-image node:$1), or show sandboxes a Node on the host (--sandbox-mount FOLDER)."
  version=$(node --version 2>/dev/null) || fail "$2 needs Node $1 or later, and the sandbox has no Node. $fix"
  [[ $version =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= $1)) && return
  fail "$2 needs Node $1 or later, and the sandbox has $version. $fix"
}

