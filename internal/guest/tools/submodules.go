package tools

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/guest/shell"
)

// checkOutSubmodules checks out each submodule of a new clone separately, so that an
// unreachable one does not block the others. It returns notes for the model.
func checkOutSubmodules(ctx context.Context, sh *shell.Shell, dir string, repo clone.Repository) (notes []string) {
	// The index says which folders are submodules. Their file, .gitmodules, may be stale.
	listed, err := runGit(ctx, sh, gitCommand("-C", dir, "ls-files", "--stage", "-z")+" | grep -z '^160000 '")
	if err != nil {
		return nil // there are none
	}
	ctx, cancel := withCloneTimeout(ctx)
	defer cancel()

	// Only HTTPS leaves a sandbox, and submodules are often named by their SSH address.
	update := []string{"-C", dir, "--literal-pathspecs"}
	if origin, err := url.Parse(repo.URL); err == nil {
		instead := "url." + origin.Scheme + "://" + origin.Host + "/.insteadOf="
		update = append(update, "-c", instead+"git@"+origin.Hostname()+":", "-c", instead+"ssh://git@"+origin.Hostname()+"/")
	}
	update = append(update, "submodule", "update", "--quiet", "--init", "--recursive", "--")

	for record := range strings.SplitSeq(listed, "\x00") {
		_, folder, found := strings.Cut(record, "\t")
		if !found {
			continue
		}
		err := git(ctx, sh, append(update, folder)...)
		if _, statErr := os.Lstat(filepath.Join(dir, folder, ".git")); err == nil && statErr != nil {
			err = errors.New("the repository's .gitmodules says not to update it")
		}
		if err != nil && len(notes) < clone.MaxNotes {
			notes = append(notes, fmt.Sprintf("the submodule %s of %s could not be checked out, so files are missing there. "+
				"A token reaches only the repository that it was given for. The cause: %s", clip(folder, 200), repo.URL, clip(err.Error(), 500)))
		}
	}
	return notes
}

// missingLargeFiles returns a note if a new clone has Git LFS pointers in place of files.
func missingLargeFiles(ctx context.Context, sh *shell.Shell, dir string, repo clone.Repository) (notes []string) {
	attributes, _ := os.Lstat(filepath.Join(dir, ".gitattributes"))
	if attributes == nil || git(ctx, sh, "config", "--get", "filter.lfs.smudge") == nil {
		return nil
	}
	if git(ctx, sh, "-C", dir, "ls-files", "--error-unmatch", "--", ":(attr:filter=lfs)") != nil {
		return nil
	}
	return []string{repo.URL + " keeps some files in Git LFS, which is not set up in this sandbox, so those files hold only pointers."}
}
