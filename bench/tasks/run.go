package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

// judgeScript runs in a new sandbox that holds the untouched project. Its last line is the verdict,
// so that a patch that does not apply, which is Wakeful's fault, is never taken for a wrong result.
const judgeScript = `set -e
given=` + wire.UploadsDir + `
if [[ -e $given/changes.patch ]]; then
  git apply --whitespace=nowarn "$given/changes.patch"
fi
if ANSWER=$(head -c 100000 "$given/answer.txt") timeout --kill-after 1 20 bash -e "$given/check.sh" >/dev/null 2>&1; then
  echo pass
else
  echo fail
fi
`

var judgeLimits = limits{steps: 2, time: 2 * time.Minute}

// runJob has the model do a job, and checks whatever it leaves, also at a limit.
func (s *server) runJob(ctx context.Context, j job) (result, error) {
	dir := filepath.Join(s.dir, "jobs", j.Name)
	if err := writeFiles(filepath.Join(dir, "project"), j.Files); err != nil {
		return result{}, err
	}
	t, err := s.runTurn(ctx, dir, limits{s.maxSteps, s.maxTime}, "--model", s.model, "--dir", "project", "--", j.Task)
	if err != nil {
		return result{}, err
	}
	if s.logs != "" {
		if err := writeFiles(s.logs, map[string]string{j.Name + ".jsonl": t.events.String()}); err != nil {
			return result{}, err
		}
	}
	if t.replies == 0 && t.lastError != "" { // a wrong key or address says nothing about the model
		return result{}, errors.New("the model never replied: " + t.lastError)
	}
	passed, err := s.judge(ctx, dir, j.Check, t.answer)
	if err != nil {
		return result{}, fmt.Errorf("the check: %w", err)
	}
	return result{tally: t.tally, passed: passed, ending: t.ending()}, nil
}

// judge runs a check on the patch that a turn has left under dir. The scripted model does no more than start it.
func (s *server) judge(ctx context.Context, dir, check, answer string) (bool, error) {
	files := map[string]string{"judge.sh": judgeScript, "check.sh": check, "answer.txt": answer + "\n"}
	if err := writeFiles(dir, files); err != nil {
		return false, err
	}
	args := []string{"--model", "scripted", "--dir", "project"}
	for name := range files {
		args = append(args, "--file", name)
	}
	patches, err := fs.Glob(os.DirFS(dir), "wakeful-run*/changes.patch")
	if err != nil {
		return false, err
	}
	for _, patch := range patches { // none if nothing was changed
		args = append(args, "--file", patch)
	}
	t, err := s.runTurn(ctx, dir, judgeLimits, append(args, "$ bash "+wire.UploadsDir+"/judge.sh")...)
	if err != nil {
		return false, err
	}
	if t.answer != "pass" && t.answer != "fail" {
		return false, fmt.Errorf("it gave no verdict: %q", t.answer+t.lastError)
	}
	return t.answer == "pass", nil
}
