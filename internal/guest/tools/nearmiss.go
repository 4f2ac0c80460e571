package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// notFound returns the error for a path that does not exist.
func notFound(path string) error {
	if hint := nearestPath(path); hint != "" {
		return fmt.Errorf("%s does not exist. %s", path, hint)
	}
	return fmt.Errorf("%s does not exist; glob finds files by name", path)
}

// nearestPath describes the existing path that most resembles a missing one, if any is
// close.
func nearestPath(path string) string {
	nearest := "/"
	for name := range strings.SplitSeq(path, "/") {
		if _, err := os.Lstat(filepath.Join(nearest, name)); err != nil {
			name = nearestName(nearest, name)
			if name == "" {
				return ""
			}
		}
		nearest = filepath.Join(nearest, name)
		if nearest == "/proc" {
			return ""
		}
	}
	if nearest == path {
		return ""
	}
	_, have, want := firstDifference(nearest, path)
	return fmt.Sprintf("The nearest path is %s, which has %s where yours has %s.", nearest, have, want)
}

// nearestName returns the name in dir that is at most a few typing errors from the given one.
func nearestName(dir, name string) string {
	const maxNames, maxName = 20_000, 255
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	names, _ := f.Readdirnames(maxNames)
	slices.Sort(names)
	wanted := []rune(plainForm(clip(name, maxName)))
	nearest := ""
	best := min(len(wanted)/4, 2) + 1
	for _, other := range names {
		if distance := editDistance(wanted, []rune(plainForm(other)), best); distance < best {
			nearest = other
			best = distance
		}
	}
	return nearest
}

// editDistance returns the Levenshtein distance, or limit if the lengths differ by as much.
func editDistance(a, b []rune, limit int) int {
	if max(len(a)-len(b), len(b)-len(a)) >= limit {
		return limit
	}
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// nearestText describes the text in a file that most resembles old, if any is close. Both
// have LF line endings.
func nearestText(file, old string) string {
	const maxShown = 1200
	first, found := nearestLine(plainForm(file), plainForm(old))
	if !found {
		return ""
	}
	for range first {
		_, file, _ = strings.Cut(file, "\n")
	}
	offset, have, want := difference(file, old)

	end := 0
	for range strings.Lines(old) {
		line, _, _ := strings.Cut(file[end:], "\n")
		end = min(end+len(line)+1, len(file))
	}
	return fmt.Sprintf("The nearest text is at line %d. In line %d, the file has %s where old_string has %s. The file has:\n%s",
		first+1, first+1+strings.Count(file[:offset], "\n"), have, want, clipAround(file[:end], min(offset, end), maxShown))
}

// nearestLine returns the line, counted from 0, at which old fits best. It cuts old into
// pieces, and each occurrence of a piece votes for the line at which old would then begin.
func nearestLine(file, old string) (line int, found bool) {
	if strings.TrimSpace(old) == "" {
		return 0, false
	}
	if before, _, exact := strings.Cut(file, old); exact {
		return strings.Count(before, "\n"), true
	}
	const maxPieces = 48
	size := min(max(len(old)/8, 3), 8)
	votes := make([]uint8, strings.Count(file, "\n")+1)
	pieces := 0
	for at := 0; at+size <= len(old); at += len(old)/maxPieces + 1 {
		piece := old[at : at+size]
		if strings.Contains(piece, "\n") {
			continue
		}
		pieces++
		line := -strings.Count(old[:at], "\n")
		for rest := file; ; line++ {
			before, after, occurs := strings.Cut(rest, piece)
			if !occurs {
				break
			}
			line += strings.Count(before, "\n")
			if line >= 0 {
				votes[line]++
			}
			_, rest, _ = strings.Cut(after, "\n")
		}
	}
	most := slices.Max(votes)
	if most == 0 || 4*int(most) < pieces {
		return 0, false
	}
	return realign(file, old, slices.Index(votes, most)), true
}

// realign moves to a nearby line that has old's first line. If old lacks a line
// or has one too many, the pieces after that place have voted a little off.
func realign(file, old string, line int) int {
	const reach = 5
	first, _, goesOn := strings.Cut(old, "\n")
	if !goesOn {
		return line
	}
	best := line
	bestDistance := reach + 1
	number := 0
	for text := range strings.SplitSeq(file, "\n") {
		distance := max(number-line, line-number)
		if distance < bestDistance && strings.HasSuffix(text, first) {
			best = number
			bestDistance = distance
		}
		number++
	}
	return best
}

// difference finds a character at which old differs from file. old is expected to begin
// somewhere in file's first line. The search works inwards from whichever end of old's first
// line matches more of that line.
func difference(file, old string) (offset int, inFile, inOld string) {
	have, _, _ := strings.Cut(file, "\n")
	want, _, goesOn := strings.Cut(old, "\n")
	prefix := want[:sort.Search(len(want), func(n int) bool { return !strings.Contains(have, want[:n+1]) })]
	suffix := longestSuffixIn(have, want)
	if len(suffix) > len(prefix) {
		offset = strings.LastIndex(have, suffix)
		return offset, nameLast(have[:offset]), nameLast(strings.TrimSuffix(want, suffix))
	}
	start := strings.Index(have, prefix)
	if goesOn && strings.HasSuffix(have, want) {
		start = len(have) - len(want)
	}
	offset, inFile, inOld = firstDifference(file[start:], old)
	return start + offset, inFile, inOld
}

func longestSuffixIn(have, want string) string {
	from := sort.Search(len(want), func(i int) bool { return strings.Contains(have, want[i:]) })
	for from < len(want) && !utf8.RuneStart(want[from]) {
		from++
	}
	return want[from:]
}

// firstDifference returns the offset at which two texts first differ, and names the
// character that each has there.
func firstDifference(a, b string) (offset int, inA, inB string) {
	for offset < len(b) {
		_, size := utf8.DecodeRuneInString(b[offset:])
		if !strings.HasPrefix(a[offset:], b[offset:offset+size]) {
			break
		}
		offset += size
	}
	return offset, nameFirst(a[offset:]), nameFirst(b[offset:])
}

// plainForm removes the differences that are hard to see: of case, accents,
// spaces, quotation marks, dashes and invisible characters. Lines stay lines.
func plainForm(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return r
		case unicode.IsSpace(r):
			return -1
		case r == '\'', r == '"':
			return '"'
		case r < utf8.RuneSelf:
			return unicode.ToLower(r)
		case unicode.In(r, unicode.Cf, unicode.Mn):
			return -1
		case unicode.Is(unicode.Quotation_Mark, r):
			return '"'
		case unicode.Is(unicode.Dash, r):
			return '-'
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(s))
}

var characterNames = map[rune]string{
	' ': "a space", '\t': "a tab", '\n': "a line break", '\r': "a carriage return",
	'\u00a0': "a no-break space", '\u202f': "a narrow no-break space", '\u200b': "a zero-width space",
	'\u00ad': "a soft hyphen", '\ufeff': "a byte order mark",
}

func nameFirst(s string) string {
	r, size := utf8.DecodeRuneInString(s)
	switch {
	case size == 0:
		return "nothing"
	case r == utf8.RuneError && size == 1:
		return fmt.Sprintf("the byte 0x%X, which is not UTF-8,", s[0])
	case characterNames[r] != "":
		return fmt.Sprintf("%s (%U)", characterNames[r], r)
	case unicode.IsMark(r):
		return fmt.Sprintf("a combining mark (%U)", r)
	}
	return fmt.Sprintf("%q (%U)", r, r)
}

func nameLast(s string) string {
	_, size := utf8.DecodeLastRuneInString(s)
	return nameFirst(s[len(s)-size:])
}
