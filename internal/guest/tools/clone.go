package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	cloneTimeout  = 30 * time.Minute // for each repository, and again for its submodules
	cloneAttempts = 3

	maxReport = 400 << 10 // bytes; a result may have 512 KiB of text

	// A clone is made here and then moved, so that a partial clone is never mistaken for a
	// repository.
	cloneFolder = ".wakeful-clone"
)

// clone serves [clone.Tool].
func (s *Set) clone(ctx context.Context, raw []byte) (sandbox.Result, error) {
	var in clone.Input
	if err := json.Unmarshal(raw, &in); err != nil {
		return sandbox.Result{}, err
	}
	if err := s.cloning.acquire(ctx); err != nil {
		return sandbox.Result{}, err
	}
	defer s.cloning.release()
	sh := s.shells.GetPlain(clone.Tool)
	defer sh.Restart(context.Background()) //nolint:errcheck // fails only with its context

	var out clone.Output
	for _, repo := range in.Repositories {
		notes, err := s.cloneOne(ctx, sh, repo)
		if err != nil {
			failure := clone.Failure{ID: repo.ID, Kind: failureKind(err), Message: clip(err.Error(), 1500)}
			if failure.Kind == "authentication" { // git says only that it cannot prompt
				failure.Message += "\nCheck the resource's authorization_token, and that the repository has not moved: a token follows no redirect."
			}
			out.Failures = append(out.Failures, failure)
			continue
		}
		out.Notes = append(out.Notes, notes...)
		s.survey(ctx, repo.Folder, &out)
	}
	if in.Survey {
		s.survey(ctx, ".", &out)
		out.Listing = s.listTop()
	}
	report, err := encodeReport(out)
	return text(string(report)), err
}

// encodeReport drops the least important instructions and skills until the report fits in a
// result. Their own limits count bytes of text, which JSON can make six times as long.
func encodeReport(out clone.Output) ([]byte, error) {
	for {
		report, err := json.Marshal(out)
		if err != nil || len(report) <= maxReport {
			return report, err
		}
		withText := len(out.Instructions) - 1
		for withText >= 0 && out.Instructions[withText].Text == "" {
			withText--
		}
		switch {
		case withText >= 0:
			out.Instructions[withText].Text = "" // the file is still named
		case len(out.Skills) > 0:
			out.Skills = out.Skills[:len(out.Skills)-1]
		case len(out.Instructions) > 0:
			out.Instructions = out.Instructions[:len(out.Instructions)-1]
		default:
			return report, nil
		}
	}
}

// cloneOne clones a repository unless it is there already, and returns notes on what the
// clone lacks.
func (s *Set) cloneOne(ctx context.Context, sh *shell.Shell, repo clone.Repository) (notes []string, err error) {
	target := filepath.Join(s.workdir, repo.Folder)
	scratch := filepath.Join(s.workdir, cloneFolder)
	if _, err := os.Lstat(filepath.Join(target, ".git")); err == nil {
		return nil, nil
	}
	defer os.RemoveAll(scratch)
	if err := download(ctx, sh, scratch, repo); err != nil {
		return nil, err
	}
	notes = append(checkOutSubmodules(ctx, sh, scratch, repo), missingLargeFiles(ctx, sh, scratch, repo)...)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return notes, moveInto(target, scratch)
}

func withCloneTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, cloneTimeout, fmt.Errorf("it took longer than %v", cloneTimeout))
}

// download clones a repository into a folder, and checks out its branch or commit.
func download(ctx context.Context, sh *shell.Shell, scratch string, repo clone.Repository) (err error) {
	ctx, cancel := withCloneTimeout(ctx)
	defer cancel()
	args := []string{"clone", "--quiet"}
	if repo.Branch != "" {
		args = append(args, "--branch="+repo.Branch)
	}
	for range cloneAttempts {
		if err = os.RemoveAll(scratch); err == nil {
			err = git(ctx, sh, append(args, "--", repo.URL, scratch)...)
		}
		if err == nil || !connectionLost.MatchString(err.Error()) {
			break
		}
	}
	if err == nil && repo.Commit != "" {
		err = checkOut(ctx, sh, scratch, repo.Commit)
	}
	return err
}

var errNoCommit = errors.New("the repository has no commit")

func checkOut(ctx context.Context, sh *shell.Shell, dir, commit string) error {
	checkout := []string{"-C", dir, "checkout", "--quiet", "--detach", commit + "^{commit}", "--"}
	if git(ctx, sh, checkout...) == nil {
		return nil
	}
	// The commit may be on no branch, like the head of a pull request.
	if err := git(ctx, sh, "-C", dir, "fetch", "--quiet", "origin", commit); err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("%w %s: %w", errNoCommit, commit, err))
	}
	return git(ctx, sh, checkout...)
}

func git(ctx context.Context, sh *shell.Shell, args ...string) error {
	_, err := runGit(ctx, sh, gitCommand(args...))
	return err
}

func gitCommand(args ...string) string {
	command := []string{"LC_ALL=C GIT_TERMINAL_PROMPT=0 git -c http.lowSpeedLimit=1 -c http.lowSpeedTime=120"}
	for _, arg := range args {
		command = append(command, shell.Quote(arg))
	}
	return strings.Join(command, " ")
}

func runGit(ctx context.Context, sh *shell.Shell, command string) (output string, err error) {
	o, err := sh.Run(ctx, command)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil:
		return "", err
	case o.Status == 127:
		return "", errors.New("there is no git in the sandbox; its operator must install it")
	case o.Status != 0:
		return "", errors.New(strings.TrimSpace(o.Output))
	}
	return o.Output, nil
}

// moveInto moves a clone's files into a folder that may exist, .git last.
func moveInto(target, clone string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	if os.Rename(clone, target) == nil {
		return nil
	}
	entries, err := os.ReadDir(clone)
	if err != nil {
		return err
	}
	var names []string
	for _, e := range entries {
		if _, err := os.Lstat(filepath.Join(target, e.Name())); err == nil {
			return fmt.Errorf("the folder holds %q already; move that away, and the next turn tries again", e.Name())
		}
		names = append(names, e.Name())
	}
	for _, name := range append(slices.DeleteFunc(names, func(name string) bool { return name == ".git" }), ".git") {
		if err := os.Rename(filepath.Join(clone, name), filepath.Join(target, name)); err != nil {
			return err
		}
	}
	return nil
}

// connectionLost matches what git says when a connection ends early, as all do when the
// server restarts.
var connectionLost = regexp.MustCompile(`RPC failed|early EOF|unexpected disconnect|hung up|reset by peer|Empty reply|CONNECT aborted|non-properly terminated|unexpected eof|SSL_ERROR_SYSCALL`)

// failureKind classifies a failure by git's message, since git has one exit status for all
// of them.
func failureKind(err error) string {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	switch {
	case errors.Is(err, errNoCommit), says("Remote branch"):
		return "checkout"
	case says("Wakeful proxy: "): // the proxy refused, and not the Git host
		return "clone"
	case says("could not read Username", "Authentication failed", "returned error: 401"):
		return "authentication"
	case says("returned error: 403"):
		return "forbidden"
	case says("' not found"):
		return "not_found"
	}
	return "clone"
}
