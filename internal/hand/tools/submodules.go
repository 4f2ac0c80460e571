package tools

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/clone"
	"github.com/wakeful/wakeful/internal/hand/shell"
)

// checkOutSubmodules tries each submodule of a new clone by itself, so that one which is
// out of reach does not keep the others away. It returns what the model must be told.
func checkOutSubmodules(ctx context.Context, sh *shell.Shell, dir string, repo clone.Repository) (notes []string) {
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err != nil {
		return nil
	}
	// Only HTTPS leaves a sandbox, and submodules are often named by their SSH address.
	settings := []string{"-C", dir, "-c", "core.quotePath=false"}
	if origin, err := url.Parse(repo.URL); err == nil {
		instead := "url." + origin.Scheme + "://" + origin.Host + "/.insteadOf="
		settings = append(settings, "-c", instead+"git@"+origin.Hostname()+":", "-c", instead+"ssh://git@"+origin.Hostname()+"/")
	}
	listed, err := gitOutput(ctx, sh, append(settings, "config", "--file", ".gitmodules", "--null", "--get-regexp", `^submodule\..*\.path$`)...)
	if err != nil {
		return nil // the file names none
	}
	for record := range strings.SplitSeq(listed, "\x00") {
		_, folder, found := strings.Cut(record, "\n")
		if !found {
			continue
		}
		_, err := gitOutput(ctx, sh, append(settings, "--literal-pathspecs", "submodule", "update", "--quiet", "--init", "--recursive", "--", folder)...)
		if err != nil {
			notes = append(notes, fmt.Sprintf("the submodule %s of %s could not be checked out, so files are missing there. "+
				"A token reaches only the repository that it was given for. git said: %s", clip(folder, 200), repo.URL, clip(err.Error(), 500)))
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
