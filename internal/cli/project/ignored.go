package project

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// A file that git ignores stays on the host. Such a file was often committed once by
// mistake, as a .env is, and then those commits must stay on the host too.

// packWithoutIgnored is [history.packWhatFits] for the commits that came after the
// last one with an ignored file. It returns a reason for each cut that it has made.
func (h *history) packWithoutIgnored(ctx context.Context, room int64) (size int64, cuts []string, err error) {
	ignored, err := listIgnored(ctx, h.source)
	if err != nil {
		return 0, nil, err
	}
	for {
		size, part, err := h.packWhatFits(ctx, room)
		if err != nil {
			return 0, nil, err
		}
		if part != "" {
			cuts = append(cuts, "to "+part+": the whole is over the limit, or is not all on this machine")
		}
		found, err := h.findPacked(ctx, ignored)
		if err != nil || len(found) == 0 {
			return size, cuts, err
		}
		if err := h.cutOff(ctx, found); err != nil {
			return 0, nil, err
		}
		cuts = append(cuts, fmt.Sprintf("to leave out the commits that hold what git now ignores: %.200s", strings.Join(found, ", ")))
	}
}

// listIgnored returns the ignored files on disk, and the folders that are ignored as a whole.
func listIgnored(ctx context.Context, dir string) (map[string]bool, error) {
	listing, err := git(ctx, dir, nil, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	ignored := map[string]bool{}
	for _, name := range splitNUL(listing) {
		ignored[path.Clean(name)] = true
	}
	// Git also lists a folder that merely has nothing but ignored files in it.
	for _, name := range splitNUL(listing) {
		delete(ignored, path.Dir(path.Clean(name)))
	}
	return ignored, err
}

// findPacked returns which of the paths appear in the commits of the last pack.
func (h *history) findPacked(ctx context.Context, paths map[string]bool) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	listing, err := h.inScratch(ctx, joinLines(h.tips()), "rev-list", "--objects", "--stdin")
	found := map[string]bool{}
	for line := range strings.Lines(listing) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if paths[name] && h.refs["refs/tags/"+name] != id { // a tag is listed by its name too
			found[name] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), err
}

// cutOff makes unreachable every commit of the last pack that contains one of the paths.
func (h *history) cutOff(ctx context.Context, paths []string) error {
	parents, err := h.readNewest(ctx, h.tips(), maxCommits)
	if err != nil {
		return err
	}
	ids := slices.Concat(h.tips(), slices.Collect(maps.Keys(parents)))
	holders := map[string]bool{}
	for _, name := range paths {
		questions := strings.Join(ids, ":"+name+"\n") + ":" + name + "\n"
		found, err := h.inScratch(ctx, questions, "cat-file", "--batch-check=present")
		if err != nil {
			return err
		}
		for i, answer := range strings.Split(found, "\n") {
			if answer == "present" {
				holders[ids[i]] = true
			}
		}
		if holders[h.head] {
			return fmt.Errorf("its last commit holds %s, which git now ignores", name)
		}
	}

	refsBefore := len(h.refs)
	shallowBefore := len(h.shallow)
	maps.DeleteFunc(h.refs, func(_, id string) bool { return holders[id] })
	for commit, own := range parents {
		if slices.ContainsFunc(own, func(parent string) bool { return holders[parent] }) {
			h.shallow = append(h.shallow, commit)
		}
	}
	if len(h.refs) == refsBefore && len(h.shallow) == shallowBefore { // another try would find the same
		return fmt.Errorf("it holds %s, which git now ignores", paths[0])
	}
	return nil
}
