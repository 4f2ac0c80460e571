package tools

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// A lineMatcher matches lines against a regular expression. Package regexp is
// slow, so the matcher first looks for plain text that every match must contain.
type lineMatcher struct {
	re *regexp.Regexp

	literals [][]byte // a match contains one of them; none if that is not known
	folded   bool     // the literals are to be looked for in lower case
	lower    []byte   // a buffer for lower-cased text
}

func newLineMatcher(pattern string, ignoreCase bool) (*lineMatcher, error) {
	flags := syntax.Perl
	if ignoreCase {
		flags |= syntax.FoldCase
	}
	tree, err := syntax.Parse(pattern, flags)
	if err != nil {
		return nil, err
	}
	if ignoreCase {
		pattern = "(?i)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	m := &lineMatcher{re: re}
	for _, literal := range m.required(tree) {
		m.literals = append(m.literals, slices.Clone(m.fold([]byte(literal))))
	}
	return m, nil
}

// required returns strings such that every match of an expression contains at least one of
// them.
func (m *lineMatcher) required(re *syntax.Regexp) []string {
	const maxLiterals = 16 // each costs a pass over the text
	var literals []string
	switch re.Op {
	case syntax.OpLiteral:
		ignoresCase := re.Flags&syntax.FoldCase != 0
		m.folded = m.folded || ignoresCase
		if plain := longestPlainPart(string(re.Rune), ignoresCase); plain != "" {
			return []string{plain}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return m.required(re.Sub[0])
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if other := m.required(sub); shortest(other) > shortest(literals) {
				literals = other
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			more := m.required(sub)
			literals = append(literals, more...)
			if more == nil || len(literals) > maxLiterals {
				return nil
			}
		}
	}
	return literals
}

// longestPlainPart returns the longest part of a literal that a search for lower-cased bytes
// is sure to find. That rules out U+FFFD, which matches any invalid byte. When ignoring case
// it also rules out characters outside ASCII, and K and S, which have cases outside ASCII.
func longestPlainPart(literal string, ignoresCase bool) string {
	isSpecial := func(r rune) bool {
		return r == utf8.RuneError || ignoresCase && (r >= utf8.RuneSelf || strings.ContainsRune("KkSs", r))
	}
	longest := ""
	for part := range strings.FieldsFuncSeq(literal, isSpecial) {
		if len(part) > len(longest) {
			longest = part
		}
	}
	return longest
}

func shortest(literals []string) int {
	if len(literals) == 0 {
		return 0
	}
	return len(slices.MinFunc(literals, func(a, b string) int { return len(a) - len(b) }))
}

var lowerASCII = func() (table [256]byte) {
	for b := range table {
		table[b] = byte(b)
		if 'A' <= b && b <= 'Z' {
			table[b] += 'a' - 'A'
		}
	}
	return table
}()

// fold lower-cases text if the literals are in lower case. The result is valid until the
// next call.
func (m *lineMatcher) fold(text []byte) []byte {
	if !m.folded {
		return text
	}
	lower := slices.Grow(m.lower[:0], len(text))[:len(text)]
	for i, b := range text {
		lower[i] = lowerASCII[b]
	}
	m.lower = lower
	return lower
}

// mayMatch is a quick filter: it is true for every text that has a matching line.
func (m *lineMatcher) mayMatch(text []byte) bool {
	if len(m.literals) == 0 {
		return true
	}
	text = m.fold(text)
	for _, literal := range m.literals {
		if bytes.Contains(text, literal) {
			return true
		}
	}
	return false
}

func (m *lineMatcher) matches(line []byte) bool { return m.mayMatch(line) && m.re.Match(line) }

// excerpt returns a matching line or, of a long one, the part around the match.
func (m *lineMatcher) excerpt(line []byte) string {
	if len(line) <= maxShownLine {
		return string(line)
	}
	return clipAround(string(line), m.re.FindIndex(line)[0], maxShownLine)
}

// clipAround cuts s to about limit bytes, from a little before an offset.
func clipAround(s string, offset, limit int) string {
	from := offset - limit/4
	if from <= 0 || len(s) <= limit {
		return clip(s, limit)
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(s[from]); i++ {
		from++
	}
	return "…" + clip(s[from:], limit)
}
