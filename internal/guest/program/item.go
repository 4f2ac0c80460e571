package program

import (
	"errors"
	"fmt"
	"strings"
)

// MaxBatchBytes bounds the text of a batch that has more than one item.
const MaxBatchBytes = 4 << 20

// Limits on the other parts of an item, in bytes.
const (
	maxPath       = 2 << 10
	maxCause      = 1 << 10
	maxExitOutput = 8 << 10
)

// Text returns the one part of an item that can be large: its line, or its request's body.
func (i Item) Text() string {
	if i.Request != nil {
		return i.Request.Body
	}
	return i.Line
}

// WithText returns a copy of the item with another [Item.Text].
func (i Item) WithText(text string) Item {
	if i.Request == nil {
		i.Line = text
		return i
	}
	request := *i.Request
	request.Body = text
	i.Request = &request
	return i
}

// Check returns an error for an item that no honest guest would send.
func (i Item) Check() error {
	fields := 0
	for _, isSet := range []bool{i.Line != "", i.Request != nil, i.Withdrawn != 0, i.Exit != nil} {
		if isSet {
			fields++
		}
	}
	switch {
	case fields != 1:
		return fmt.Errorf("an item with %d fields set", fields)
	case len(i.Text()) > MaxItem:
		return fmt.Errorf("an item over the limit of %d MiB", MaxItem>>20)
	case strings.Contains(i.Line, "\n"):
		return errors.New("a line with a newline in it")
	case i.Request != nil && (i.Request.Method != "POST" || !isPath(i.Request.Path)): //nolint:usestdlibvars // the guest must not import net/http
		return fmt.Errorf("a request with method %.20q and path %.80q", i.Request.Method, i.Request.Path)
	case i.Withdrawn < 0 || i.Withdrawn >= i.Seq:
		return fmt.Errorf("item %d, which withdraws item %d", i.Seq, i.Withdrawn)
	case i.Exit != nil && (i.Exit.Cause == "" || len(i.Exit.Cause) > maxCause || len(i.Exit.Output) > maxExitOutput):
		return errors.New("an exit with no cause, or with too much text")
	}
	return nil
}

func isPath(path string) bool {
	return strings.HasPrefix(path, "/") && len(path) <= maxPath && isVisibleASCII(path) && !strings.Contains(path, "?")
}

func isVisibleASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}
