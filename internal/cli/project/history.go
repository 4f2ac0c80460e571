package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Limits on the history that is copied.
const (
	maxCommits      = 20_000    // of one repository
	maxHistoryBytes = 100 << 20 // of all, packed, beyond the size of the project's files
)

// mainBranches are kept for as long as they fit, since a review compares with them.
var mainBranches = []string{"refs/heads/main", "refs/heads/master", "refs/remotes/origin/main", "refs/remotes/origin/master"}

var errTooLarge = errors.New("it is over the size limit")

// A history is a repository on its way into the sandbox. The new .git folder is
// made of commits, refs and the index, and never of the host's own files, so
// that no setting, hook, stash or credential can come along.
type history struct {
	source  string // the folder on the host, which may be below its repository's top
	scratch string // a bare repository that borrows the source's objects
	target  string // the .git folder to be

	format  string            // of the object ids
	branch  string            // the ref that HEAD names, or empty if it is detached
	head    string            // a commit, or empty ahead of the first
	refs    map[string]string // object ids by name
	shallow []string          // the commits whose parents the host lacks, or must keep
	staged  []string          // the index's blobs
}

// copyTo creates the target repository, with a pack of at most room bytes. It returns the
// pack's size and, if the history was truncated, a note on how and why. omitted lists files
// that the index may name but the sandbox will not have.
func (h *history) copyTo(ctx context.Context, room int64, omitted []string) (size int64, cuts []string, err error) {
	if err := h.open(ctx); err != nil {
		return 0, nil, err
	}
	if err := h.copyIndex(ctx, omitted); err != nil {
		return 0, nil, err
	}
	prefix, err := h.ask(ctx, "rev-parse", "--show-prefix")
	if err == nil && prefix != "" && h.head != "" {
		err = h.narrow(ctx, strings.TrimSuffix(prefix, "/"))
	}
	if err != nil {
		return 0, nil, err
	}
	size, cuts, err = h.packWithoutIgnored(ctx, room)
	if err != nil {
		return 0, nil, err
	}
	return size, cuts, h.writeSettings(ctx)
}

// ask returns the one line that git prints in the source.
func (h *history) ask(ctx context.Context, args ...string) (string, error) {
	out, err := git(ctx, h.source, nil, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// inScratch runs git without the user's settings. A variable such as GIT_INDEX_FILE would make
// git write to the user's own repository.
func (h *history) inScratch(ctx context.Context, input string, args ...string) (string, error) {
	cmd := gitCommand(ctx, h.scratch, strings.NewReader(input), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	cmd.Env = append(cmd.Env, "GIT_DIR=.", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	out, err := output(cmd)
	return string(out), err
}

// open reads the source's refs, and makes the scratch repository.
func (h *history) open(ctx context.Context) (err error) {
	if h.format, err = h.ask(ctx, "rev-parse", "--show-object-format"); err != nil {
		return err
	}
	objects, err := h.ask(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return err
	}
	shallowFile, err := h.ask(ctx, "rev-parse", "--path-format=absolute", "--git-path", "shallow")
	if err != nil {
		return err
	}
	shallow, err := os.ReadFile(shallowFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	h.shallow = strings.Fields(string(shallow))

	// Each of these commands fails if there is no such value.
	h.branch, _ = h.ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	h.head, _ = h.ask(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	refs, err := h.ask(ctx, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes", "refs/tags")
	if err != nil {
		return err
	}
	h.refs = map[string]string{}
	for line := range strings.Lines(refs) {
		name, id, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		h.refs[name] = id
	}

	if _, err := h.inScratch(ctx, "", "init", "--quiet", "--bare", "--template=", "--object-format="+h.format); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(h.scratch, "objects", "info", "alternates"), []byte(objects+"\n"), 0o600),
		writeLines(filepath.Join(h.scratch, "shallow"), h.shallow),
		os.MkdirAll(filepath.Join(h.target, "refs"), 0o700),
	)
}

// copyIndex copies the index, so that staged changes stay staged. It marks files that differ
// from the index only because they were copied, so that git neither shows them as changed nor
// restores them.
func (h *history) copyIndex(ctx context.Context, omitted []string) error {
	listing, err := git(ctx, h.source, nil, "ls-files", "-z", "--stage", "-t")
	if err != nil {
		return err
	}
	filtered, err := git(ctx, h.source, nil, "ls-files", "-z", ":(attr:filter=lfs)", ":(attr:filter=git-crypt)")
	if err != nil {
		return err
	}
	differs := map[string]bool{}
	for _, name := range slices.Concat(omitted, splitNUL(filtered)) {
		differs[name] = true
	}

	var entries, marked strings.Builder
	for _, line := range splitNUL(listing) {
		tag, entry, _ := strings.Cut(line, " ")
		about, name, _ := strings.Cut(entry, "\t")
		var mode, id, stage string
		if _, err := fmt.Sscan(about, &mode, &id, &stage); err != nil {
			return fmt.Errorf("the index's entry %q: %w", line, err)
		}
		entries.WriteString(entry + "\x00")
		if stage == "0" && (tag == "S" || differs[name]) { // S is for one outside a sparse checkout
			marked.WriteString(name + "\x00")
		}
		if mode != "160000" { // a submodule's commit is in another repository
			h.staged = append(h.staged, id)
		}
	}
	if entries.Len() == 0 {
		return nil
	}
	if _, err := h.inScratch(ctx, entries.String(), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	if _, err := h.inScratch(ctx, marked.String(), "--work-tree=.", "update-index", "--skip-worktree", "-z", "--stdin"); err != nil {
		return err
	}
	return os.Rename(filepath.Join(h.scratch, "index"), filepath.Join(h.target, "index"))
}

// packWhatFits packs the whole history if it fits, and otherwise fewer and fewer of the newest
// commits. For a partial clone, that also finds the commits whose objects are present.
func (h *history) packWhatFits(ctx context.Context, room int64) (size int64, part string, err error) {
	parents, err := h.readParents(ctx, h.tips(), maxCommits+1)
	if err == nil && len(parents) <= maxCommits {
		if size, err = h.pack(ctx, parents, nil, room); err == nil {
			return size, "", nil
		}
	}
	if h.head == "" {
		return 0, "", err
	}

	maps.DeleteFunc(h.refs, func(name, _ string) bool { return name != h.branch && !slices.Contains(mainBranches, name) })
	if parents, err = h.readParents(ctx, h.tips(), 10*maxCommits); err != nil {
		return 0, "", err
	}
	for count := min(len(parents), maxCommits); count > 0 && ctx.Err() == nil; count = min(count-1, (count+2)/3) {
		if count < 2*len(h.tips()) {
			maps.DeleteFunc(h.refs, func(name, _ string) bool { return name != h.branch })
		}
		kept, cut := nearest(parents, h.tips(), count)
		if size, err = h.pack(ctx, kept, cut, room); err == nil {
			return size, english.Plural(len(kept), "commit", "") + ", without tags or side branches", nil
		}
	}
	return 0, "", errors.Join(err, ctx.Err())
}

// tips returns the objects that HEAD and the refs name.
func (h *history) tips() []string {
	tips := slices.Collect(maps.Values(h.refs))
	if h.head != "" {
		tips = append(tips, h.head)
	}
	slices.Sort(tips)
	return slices.Compact(tips)
}

// readParents returns the parents of the newest commits, by commit.
func (h *history) readParents(ctx context.Context, tips []string, limit int) (map[string][]string, error) {
	if err := writeLines(filepath.Join(h.scratch, "shallow"), h.shallow); err != nil {
		return nil, err
	}
	return h.readNewest(ctx, tips, limit)
}

// readNewest is like readParents, but stops where the scratch repository's history is now truncated.
func (h *history) readNewest(ctx context.Context, tips []string, limit int) (map[string][]string, error) {
	listing, err := h.inScratch(ctx, joinLines(tips), "rev-list", "--parents", "--max-count="+strconv.Itoa(limit), "--stdin")
	parents := map[string][]string{}
	for line := range strings.Lines(listing) {
		ids := strings.Fields(line)
		parents[ids[0]] = ids[1:]
	}
	return parents, err
}

// nearest returns the count commits that are nearest to the tips, and which of them become
// shallow. Git can drop all of a commit's parents or none of them.
func nearest(parents map[string][]string, tips []string, count int) (kept map[string][]string, cut []string) {
	kept = map[string][]string{}
	for _, tip := range tips {
		kept[tip] = nil
	}
	for queue := slices.Clone(tips); len(queue) > 0; queue = queue[1:] {
		commit := queue[0]
		own, known := parents[commit]
		added := slices.DeleteFunc(slices.Clone(own), func(parent string) bool {
			_, seen := kept[parent]
			return seen
		})
		if !known || len(kept)+len(added) > count {
			cut = append(cut, commit)
			continue
		}
		kept[commit] = own
		for _, parent := range added {
			kept[parent] = nil
			queue = append(queue, parent)
		}
	}
	return kept, cut
}

// pack writes the objects of the kept commits and of the index to the target.
func (h *history) pack(ctx context.Context, kept map[string][]string, cut []string, room int64) (int64, error) {
	for _, commit := range h.shallow {
		if _, isKept := kept[commit]; isKept {
			cut = append(cut, commit)
		}
	}
	packs := filepath.Join(h.target, "objects", "pack")
	err := errors.Join(
		writeLines(filepath.Join(h.scratch, "shallow"), cut),
		writeLines(filepath.Join(h.target, "shallow"), cut),
		os.RemoveAll(packs),
		os.MkdirAll(packs, 0o700),
	)
	if err != nil {
		return 0, err
	}

	// The objects' size on the host rules out a huge pack without building it.
	wanted := joinLines(slices.Concat(h.tips(), h.staged))
	usage, err := h.inScratch(ctx, wanted, "rev-list", "--objects", "--disk-usage", "--stdin")
	if err != nil {
		return 0, err
	}
	if estimate, _ := strconv.ParseInt(strings.TrimSpace(usage), 10, 64); estimate > room {
		return 0, errTooLarge
	}
	// Truncation leaves deltas without their bases. A wider search for new deltas takes 50% longer
	// and saves almost nothing.
	name, err := h.inScratch(ctx, wanted, "pack-objects", "--quiet", "--revs", "--window=2", "--delta-base-offset", filepath.Join(packs, "pack"))
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(filepath.Join(packs, "pack-"+strings.TrimSpace(name)+".pack"))
	if err != nil {
		return 0, err
	}
	if info.Size() > room {
		return 0, errTooLarge
	}
	return info.Size(), nil
}

// writeSettings writes HEAD, the refs and a new config. The config copies only three settings
// from the host, without which unedited files would show as changed.
func (h *history) writeSettings(ctx context.Context) error {
	head := h.head
	if h.branch != "" {
		head = "ref: " + h.branch
	}
	var refs []string
	for _, name := range slices.Sorted(maps.Keys(h.refs)) {
		refs = append(refs, h.refs[name]+" "+name)
	}

	config := []string{"[core]", "\trepositoryformatversion = 1", "\tbare = false"}
	for _, name := range []string{"autocrlf", "filemode", "symlinks"} {
		value, _ := h.ask(ctx, "config", "--type=bool-or-str", "core."+name) // it fails for one that is not set
		if slices.Contains([]string{"true", "false", "input"}, value) {
			config = append(config, "\t"+name+" = "+value)
		}
	}
	if h.format != "sha1" {
		config = append(config, "[extensions]", "\tobjectformat = "+h.format)
	}
	return errors.Join(
		writeLines(filepath.Join(h.target, "HEAD"), []string{head}),
		writeLines(filepath.Join(h.target, "packed-refs"), refs),
		writeLines(filepath.Join(h.target, "config"), config),
	)
}

// writeLines writes no file if there are no lines, because git treats an empty list of shallow
// commits differently from a missing one.
func writeLines(path string, lines []string) error {
	if len(lines) == 0 {
		return os.RemoveAll(path)
	}
	return os.WriteFile(path, []byte(joinLines(lines)), 0o644)
}

func joinLines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}
