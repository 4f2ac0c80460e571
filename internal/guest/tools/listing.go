package tools

import (
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/toolspec"
)

// A listing is grep's output, in the format of grep(1). Its methods return errListingFull
// once something does not fit.
type listing struct {
	mode          string
	before, after int64 // lines of context
	limit         int64 // of matches, or of files where those are listed; 0 is none

	out     strings.Builder
	entries int64
	file    listedFile
}

// A listedFile is the state of the file that is being searched.
type listedFile struct {
	path      string
	matches   int64
	lastMatch int64
	lastShown int64
	recent    []string // the lines since the last one shown, as many as the context needs
}

func (l *listing) beginFile(path string) { l.file = listedFile{path: path} }

// wantsMore reports whether the rest of the file can change the listing.
func (l *listing) wantsMore() bool {
	return l.mode != toolspec.FilesWithMatches || l.file.matches == 0
}

func (l *listing) addMatch(number int64, text string) error {
	f := &l.file
	f.matches++
	if l.mode != toolspec.Content {
		return nil
	}
	var entry strings.Builder
	first := number - int64(len(f.recent))
	adjoins := f.lastShown > 0 && first == f.lastShown+1
	if l.before+l.after > 0 && l.out.Len() > 0 && !adjoins {
		entry.WriteString("--\n")
	}
	for i, line := range f.recent {
		fmt.Fprintf(&entry, "%s-%d-%s\n", f.path, first+int64(i), line)
	}
	fmt.Fprintf(&entry, "%s:%d:%s\n", f.path, number, text)
	f.recent = nil
	f.lastMatch = number
	f.lastShown = number
	return l.addEntry(entry.String())
}

// addOther takes a line that does not match, in case it is context.
func (l *listing) addOther(number int64, line []byte) error {
	f := &l.file
	follows := f.lastMatch > 0 && number-f.lastMatch <= l.after
	if l.mode != toolspec.Content || !follows && l.before == 0 {
		return nil
	}
	text := clip(string(line[:min(len(line), maxShownLine+1)]), maxShownLine)
	if follows {
		f.lastShown = number
		return l.write(fmt.Sprintf("%s-%d-%s\n", f.path, number, text))
	}
	f.recent = append(f.recent, text)
	if int64(len(f.recent)) > l.before {
		f.recent = f.recent[1:]
	}
	return nil
}

func (l *listing) endFile() error {
	switch {
	case l.file.matches == 0:
		return nil
	case l.mode == toolspec.FilesWithMatches:
		return l.addEntry(l.file.path + "\n")
	case l.mode == toolspec.Count:
		return l.addEntry(fmt.Sprintf("%s:%d\n", l.file.path, l.file.matches))
	}
	return nil
}

func (l *listing) addEntry(text string) error {
	if l.limit > 0 && l.entries == l.limit {
		return errListingFull
	}
	l.entries++
	if l.out.Len() == 0 && len(text) > maxListing {
		// The first match is shown even if not all of its context fits.
		text = text[len(text)-maxListing:]
		text = text[strings.IndexByte(text, '\n')+1:]
	}
	return l.write(text)
}

func (l *listing) write(text string) error {
	if l.out.Len()+len(text) > maxListing {
		return errListingFull
	}
	l.out.WriteString(text)
	return nil
}
