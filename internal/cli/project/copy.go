package project

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/shell"
)

// Archive is the name under which a [Package] is put in the workdir.
const Archive = ".wakeful-project.tar.gz"

// The record is a repository of Wakeful's own in the workdir, which no commit,
// reset or gc of the agent's touches. It holds snapshots of the files, as trees,
// with none converted in any way. These files in it name them:
//
//	base         the project as it was copied in
//	offered      each state that a patch was made of, the newest last
//	applied-KEY  the last state that was applied to one folder
const (
	record   = ".git/wakeful"
	fileList = record + "/files" // the names of the project's files, in the archive
)

const firstMessage = "The project as it was copied in"

const createRecord = `git init --quiet --bare --template= --object-format=sha1 ` + record + `
mkdir -p ` + record + `/info
echo '* -text -filter -ident -working-tree-encoding !diff' >` + record + `/info/attributes
`

const useRecord = `export GIT_DIR=$PWD/` + record + ` GIT_WORK_TREE=$PWD
`

// unpack fills the workdir. A project that comes with no history gets one commit.
const unpack = `tar -xzf ` + Archive + ` --no-same-owner --warning=no-timestamp
rm ` + Archive + `
` + createRecord + `(` + useRecord + `git update-index --add -z --stdin <` + fileList + `
git write-tree >"$GIT_DIR/base")
rm ` + fileList + `
if [[ -e .git/HEAD ]]; then
  git status >/dev/null
else
  cp -R ` + record + `/{objects,index,info} .git
  git init --quiet --initial-branch=main --object-format=sha1
  git -c user.name=Wakeful -c user.email=wakeful@example.com commit --quiet --allow-empty --message '` + firstMessage + `'
fi`

// adoptFirstCommit creates the record for a session that an earlier release stored, which has
// only the project's first commit.
const adoptFirstCommit = `if [[ ! -s ` + record + `/base ]]; then
  first=$(git --git-dir .git log --all --max-parents=0 --max-count=1 --format=%T --grep '^` + firstMessage + `$' 2>/dev/null) || true
  if [[ -z $first ]]; then
    echo none
    exit
  fi
  ` + createRecord + `  echo ../../objects >` + record + `/objects/info/alternates
  echo "$first" >` + record + `/base
fi
`

// snapshot records the files as they are now, committed or not, and prints the states
// that the record knows. An ignored file counts if the agent has had git track it.
// Once the index has an entry inside a nested repository, git treats that repository as a plain folder.
const snapshot = adoptFirstCommit + `mapfile -d '' forced < <(git ls-files -z --cached --ignored --exclude-standard 2>/dev/null)
` + useRecord + `rm -f "$GIT_DIR/index.lock"
git read-tree --reset "$(<"$GIT_DIR/base")"
depth=0
while mapfile -d '' within < <(git ls-files -z --others --exclude-standard | grep -z '/$'); ((${#within[@]})); do
  for dir in "${within[@]}"; do
    git update-index --add --cacheinfo 100644 "$(git hash-object -w /dev/null)" "$dir.wakeful-absent"
  done
  ((++depth < 32))
done
git add --all
for name in "${forced[@]}"; do
  if [[ -f $name ]]; then printf '%s\0' "$name"; fi
done | git update-index --add --replace -z --stdin
now=$(git write-tree)
cd "$GIT_DIR"
touch offered
if [[ $(tail -n 1 offered) != "$now" ]]; then echo "$now" >>offered; fi
cat base
if [[ -s $applied ]]; then cat "$applied"; else cat base; fi
tail -n 8 offered`

// ErrNoProject means that a workdir has no record to make a patch from.
var ErrNoProject = errors.New("its workspace has no project from `wakeful run --dir`, or that project's .git folder has been removed")

// A Copy is a project in a sandbox. The function runs a command for bash in the
// workdir, and returns all of its standard output if it succeeds.
type Copy func(ctx context.Context, command string) ([]byte, error)

func (c Copy) run(ctx context.Context, script string) ([]byte, error) {
	return c(ctx, "set -e\n"+script)
}

// Unpack fills the workdir from the [Archive] in it.
func (c Copy) Unpack(ctx context.Context) error {
	_, err := c.run(ctx, unpack)
	return err
}

// Changes is a patch from a copy's earlier state to a later one.
type Changes struct {
	Patch []byte
	// Earlier says that the patch leaves out changes which the folder already has.
	Earlier bool

	state string
}

// Changes returns what a folder lacks of the copy's changes, or all of them if the folder is nil.
func (c Copy) Changes(ctx context.Context, folder *Folder) (Changes, error) {
	said, err := c.run(ctx, "applied="+shell.Quote(folder.appliedFile())+"\n"+snapshot)
	if err != nil {
		return Changes{}, err
	}
	states := strings.Fields(string(said))
	if len(states) < 3 {
		return Changes{}, ErrNoProject
	}
	base, applied, offered := states[0], states[1], states[2:]
	now := offered[len(offered)-1]

	// Usually the search for the state has already produced the patch that is needed.
	patches := map[[2]string][]byte{}
	diff := func(from, to string) (patch []byte, err error) {
		patch, known := patches[[2]string{from, to}]
		if !known && from != to {
			patch, err = c.run(ctx, useRecord+"git -c core.quotePath=false diff-tree -r --patch --binary --no-renames "+shell.Quote(from)+" "+shell.Quote(to))
			patches[[2]string{from, to}] = patch
		}
		return patch, err
	}
	from := base
	if folder != nil {
		if from, err = folder.findState(ctx, diff, base, applied, offered); err != nil {
			return Changes{}, err
		}
	}
	patch, err := diff(from, now)
	return Changes{Patch: patch, Earlier: from != base, state: now}, err
}

// findState returns the last state of the copy whose changes the folder already has. Normally
// that is the last state that was applied to it. It differs if the user has since applied a
// saved patch by hand, or has undone everything. The user's own edits do not affect the
// answer.
func (f *Folder) findState(ctx context.Context, diff func(from, to string) ([]byte, error), base, applied string, offered []string) (string, error) {
	for _, state := range slices.Backward(offered) {
		if state == applied {
			break
		}
		patch, err := diff(applied, state)
		if err != nil {
			return "", err
		}
		if f.takes(ctx, patch, "--reverse") && !f.takes(ctx, patch) {
			return state, nil
		}
	}
	patch, err := diff(base, applied)
	if f.takes(ctx, patch) && !f.takes(ctx, patch, "--reverse") {
		return base, err
	}
	return applied, err
}

// NoteApplied records that a folder has taken some changes, so that the next
// patch starts from there even if the user edits the same lines meanwhile.
func (c Copy) NoteApplied(ctx context.Context, folder *Folder, changes Changes) error {
	_, err := c.run(ctx, "echo "+shell.Quote(changes.state)+" >"+shell.Quote(record+"/"+folder.appliedFile()))
	return err
}

func (f *Folder) appliedFile() string {
	if f == nil {
		return ""
	}
	return "applied-" + f.Key
}
