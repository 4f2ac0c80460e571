package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// narrowedRef is where the scratch repository has a subfolder's history.
const narrowedRef = "refs/heads/narrowed"

// narrow replaces the history with that of one subfolder: the current branch's commits that
// change the subfolder, each rewritten to have the subfolder as its root. The user shared
// nothing else, so no other file may be reachable from those commits.
func (h *history) narrow(ctx context.Context, folder string) error {
	// Keeping one commit more than the limit lets the later truncation be noticed and reported.
	log, err := h.inScratch(ctx, "", "--literal-pathspecs", "log", "-z", "--topo-order", "--reverse", "--parents", "--date=raw",
		"--max-count="+strconv.Itoa(maxCommits+1), "--format=%H%x00%P%x00author %an <%ae> %ad%ncommitter %cn <%ce> %cd%x00%B", h.head, "--", folder)
	if err != nil {
		return err
	}
	h.head = ""
	h.refs = map[string]string{}
	if log == "" { // its files are only staged so far
		return nil
	}
	commits, err := parseLog(log)
	if err != nil {
		return err
	}
	var paths []string
	for _, c := range commits {
		paths = append(paths, c.id+":"+folder)
	}
	found, err := h.inScratch(ctx, joinLines(paths), "cat-file", "--batch-check=%(objecttype) %(objectname)")
	if err != nil {
		return err
	}
	trees := strings.Split(strings.TrimSuffix(found, "\n"), "\n")
	if len(trees) != len(commits) {
		return errors.New("the folder's name has a line break in it")
	}

	if _, err := h.inScratch(ctx, importStream(commits, trees), "fast-import", "--quiet", "--date-format=raw-permissive"); err != nil {
		return err
	}
	head, err := h.inScratch(ctx, "", "rev-parse", narrowedRef)
	h.head = strings.TrimSpace(head)
	if h.branch != "" {
		h.refs[h.branch] = h.head
	}
	return err
}

type commit struct {
	id      string
	parents []string
	people  string // the author's and the committer's lines
	message string
}

func parseLog(log string) (commits []commit, _ error) {
	for fields := range slices.Chunk(strings.Split(strings.TrimSuffix(log, "\x00"), "\x00"), 4) {
		if len(fields) < 4 {
			return nil, errors.New("git's log ends early")
		}
		commits = append(commits, commit{id: fields[0], parents: strings.Fields(fields[1]), people: fields[2], message: fields[3]})
	}
	return commits, nil
}

// importStream writes the input from which git fast-import recreates the commits, oldest
// first, each with the tree that git cat-file found for it.
func importStream(commits []commit, trees []string) string {
	var stream strings.Builder
	marks := map[string]int{}
	for i, c := range commits {
		marks[c.id] = i + 1
		fmt.Fprintf(&stream, "reset %[1]s\ncommit %[1]s\nmark :%d\n%s\ndata %d\n%s\n", narrowedRef, marks[c.id], c.people, len(c.message), c.message)
		keyword := "from"
		for _, parent := range c.parents {
			if marks[parent] > 0 { // else it is past the limit
				fmt.Fprintf(&stream, "%s :%d\n", keyword, marks[parent])
				keyword = "merge"
			}
		}
		stream.WriteString("deleteall\n")
		if tree, exists := strings.CutPrefix(trees[i], "tree "); exists {
			fmt.Fprintf(&stream, "M 040000 %s \"\"\n", tree)
		}
		stream.WriteString("\n")
	}
	return stream.String()
}
