package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/project"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
)

// patchLines is how much of a patch is shown.
const patchLines = 2000

const defaultOut = "outputs"

// These metadata keys record which folder a session's project came from. Anyone in the tenant
// can write metadata, so the path is trusted only if the key matches this user's.
const (
	dirMetadata    = "wakeful.dir"
	dirKeyMetadata = "wakeful.dir_key"
)

// A destination is where the user wants a session's work.
type destination struct {
	dir, outDir string
	apply       bool
}

func (d *destination) addFlags(f *pflag.FlagSet) {
	f.StringVar(&d.dir, "dir", "", "the project `folder` that the session's changes are for (default: the one that you copied in)")
	f.BoolVar(&d.apply, "apply", false, "apply the changes to the project without asking")
	f.StringVar(&d.outDir, "out", "", "the `folder` for the agent's outputs and the patch (default: ./"+defaultOut+", and a temporary file for the patch)")
}

// openFolder returns a project folder with its key, which differs for each user and path.
func openFolder(dir string) (*project.Folder, error) {
	folder, err := project.OpenFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	folder.Key = client.ShortHash(client.ClientID() + folder.Dir)
	return folder, nil
}

// folderMetadata returns the metadata of a session that is given a project.
func folderMetadata(folder *project.Folder) client.Fields {
	const maxValue = 512 // a longer path is not found again, and needs --dir
	return client.Fields{dirMetadata: fmt.Sprintf("%.*s", maxValue, folder.Dir), dirKeyMetadata: folder.Key}
}

// A workCollector fetches a session's results: its output files, and its changes to a project.
type workCollector struct {
	*client.Conversation
	destination
	hasProject bool
	folder     *project.Folder // nil if the project is not known to be on this machine
}

// newWorkCollector finds the session's project folder, and checks the destination.
func newWorkCollector(ctx context.Context, v *client.Conversation, to destination) (*workCollector, error) {
	s, err := v.Get(ctx, client.Sessions.At(v.SessionID))
	if err != nil {
		return nil, err
	}
	metadata := s.Get("metadata").Map()
	d := &workCollector{Conversation: v, destination: to, hasProject: to.dir != "" || metadata[dirKeyMetadata].Exists()}
	if to.dir != "" {
		d.folder, err = openFolder(to.dir)
		return d, err
	}
	if folder, err := openFolder(metadata[dirMetadata].Str); err == nil && client.ClientID() != "" && folder.Key == metadata[dirKeyMetadata].Str {
		d.folder = folder
	}
	if to.apply && d.folder == nil {
		return nil, fmt.Errorf("--apply needs --dir, since session %s has no project that you copied in from a folder here", v.SessionID)
	}
	return d, nil
}

// collectAfter collects the work of a conversation that has ended with err. Even an interrupted turn may have results.
func (d *workCollector) collectAfter(ctx context.Context, err error) error {
	if !d.Screen.Ended {
		return err
	}
	ctx, stop := terminal.UntilSignal(context.WithoutCancel(ctx))
	defer stop()
	failure := d.saveOutputs(ctx)
	if d.hasProject && !d.Screen.Closed {
		failure = errors.Join(failure, d.offerChanges(ctx))
	} else if d.hasProject && d.isArchived(ctx) {
		d.Screen.Note("%s", forkAdvice(d.SessionID))
	}
	return errors.Join(client.Explain(err), failure)
}

func (d *workCollector) isArchived(ctx context.Context) bool {
	s, _ := d.Get(ctx, client.Sessions.At(d.SessionID)) // a deleted one is not
	return s.Get("archived_at").Str != ""
}

func forkAdvice(sessionID string) string {
	return fmt.Sprintf(`An archived session's changes are in any fork of it: wakeful sessions diff "$(wakeful sessions fork %s)"`, sessionID)
}

// projectCopy returns the project in the session's workspace.
func projectCopy(v *client.Conversation) project.Copy {
	return func(ctx context.Context, command string) ([]byte, error) {
		var stdout, stderr bytes.Buffer
		c := &capture{Client: v.Client, sessionID: v.SessionID, hand: wire.MainHand}
		status, err := c.run(ctx, command, &stdout, &stderr)
		if err == nil && status != 0 {
			err = fmt.Errorf("in the sandbox, which needs git and tar: %.2000s", bytes.TrimSpace(stderr.Bytes()))
		}
		if err != nil && c.notes != nil {
			err = fmt.Errorf("%w: %.2000s", err, strings.Join(c.notes, " "))
		}
		return stdout.Bytes(), err
	}
}

func (d *workCollector) changes(ctx context.Context) (project.Changes, error) {
	changes, err := projectCopy(d.Conversation).Changes(ctx, d.folder)
	if err == nil {
		return changes, nil
	}
	if d.isArchived(ctx) {
		return changes, fmt.Errorf("session %s is archived. %s", d.SessionID, forkAdvice(d.SessionID))
	}
	if client.StatusOf(err) == http.StatusForbidden {
		return changes, errReadOnly
	}
	return changes, fmt.Errorf("no patch could be made of session %s: %w", d.SessionID, client.Explain(err))
}

var errReadOnly = errors.New("making a patch of the session's changes takes a member or admin key")

// offerChanges shows the patch, applies it if the user has asked for that or now does, and else saves it.
func (d *workCollector) offerChanges(ctx context.Context) error {
	changes, err := d.changes(ctx)
	switch {
	case errors.Is(err, errReadOnly) && !d.apply: // such a key may still watch
		d.Screen.Note("%s", err)
		return nil
	case err != nil:
		return err
	case len(changes.Patch) == 0 && changes.Earlier:
		d.Screen.Note("%s has all of the session's changes", d.folder.Dir)
		return nil
	case len(changes.Patch) == 0:
		d.Screen.Note("no changes to the project")
		return nil
	}
	d.showPatch(changes)
	if d.folder != nil && (d.apply && d.Screen.Failure == nil || d.confirm(ctx, "Apply these changes to "+d.folder.Dir+"?")) {
		if err = d.folder.Apply(ctx, changes.Patch); err == nil {
			d.Screen.Note("applied the changes to %s", d.folder.Dir)
			_ = projectCopy(d.Conversation).NoteApplied(ctx, d.folder, changes) // without the note, they count as applied by hand
			return nil
		}
		err = fmt.Errorf("nothing was applied: %w", err)
	}
	return errors.Join(err, d.savePatch(changes.Patch))
}

func (d *workCollector) showPatch(changes project.Changes) {
	if changes.Earlier {
		d.Screen.Note("%s has the session's earlier changes. These are new:", d.folder.Dir)
	}
	lines := strings.SplitAfterN(string(changes.Patch), "\n", patchLines+1)
	shown := strings.Join(lines[:min(len(lines), patchLines)], "")
	if d.Screen.AnswerOnly || d.JSON || !terminal.IsTerminal(d.Stdout) {
		d.Screen.Note("%s", strings.TrimSuffix(shown, "\n"))
	} else {
		d.Screen.Say(shown)
	}
	if len(lines) > patchLines {
		d.Screen.Note("… the patch goes on")
	}
}

func (d *workCollector) savePatch(patch []byte) (err error) {
	dir := d.outDir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "wakeful-run"); err != nil {
			return err
		}
	}
	saved, _, err := saveFile(dir, "changes.patch", func(to io.Writer) error {
		_, err := to.Write(patch)
		return err
	})
	if err != nil {
		return err
	}
	d.Screen.Note("saved %s", saved)
	if d.folder == nil {
		d.Screen.Note("To apply the patch to your copy of the project: wakeful sessions diff %s --apply --dir FOLDER", d.SessionID)
		return nil
	}
	saved, _ = filepath.Abs(saved) // which has just been written
	d.Screen.Note("The project is unchanged. To apply the patch: git -C %s --git-dir /dev/null apply %s", shell.Quote(d.folder.Dir), shell.Quote(saved))
	return nil
}

// confirm asks a yes-or-no question. It returns false if no one is at the terminal.
func (d *workCollector) confirm(ctx context.Context, what string) bool {
	if !terminal.IsInteractive() || !terminal.IsTerminal(d.Stdout) || d.Terminated {
		return false
	}
	answer, _ := terminal.Question(ctx, terminal.Printable(what)+" [y/N] ") // no answer is a no
	return terminal.IsYes(answer)
}

// saveOutputs downloads the outputs that are not yet in the output folder.
func (d *workCollector) saveOutputs(ctx context.Context) error {
	var err error
	for file, listErr := range d.Conn.Outputs(ctx, d.SessionID) {
		if listErr != nil {
			err = listErr
			break
		}
		if !file.Downloadable || strings.HasPrefix(file.Filename, wire.TransferPrefix) { // a mounted file is not downloadable
			continue
		}
		// A patch may have created this symlink, and it could lead anywhere through one of the user's own.
		if _, notLink := os.Readlink(defaultOut); notLink == nil && d.outDir == "" {
			return fmt.Errorf("./%s is a link, so no output was saved; name a folder: wakeful sessions attach %s --out FOLDER", defaultOut, d.SessionID)
		}
		var saved string
		var isNew bool
		saved, isNew, err = saveFile(cmp.Or(d.outDir, defaultOut), file.Filename, func(to io.Writer) error {
			return d.Conn.Download(ctx, file, to, d.Screen.Stderr)
		})
		if isNew {
			d.Screen.Note("saved %s", saved)
		}
		if err != nil {
			break
		}
	}
	isDeleted := d.Screen.Closed && client.StatusOf(err) == http.StatusNotFound
	if err != nil && !isDeleted {
		return fmt.Errorf("the outputs of session %s: %w", d.SessionID, client.Explain(err))
	}
	return nil
}
