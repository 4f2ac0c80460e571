package gitignore

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// A pattern is one line of an ignore file.
type pattern struct {
	negated  bool // it begins with !
	dirsOnly bool // it ends with a slash
	anchored bool // it is for the path below its file's directory, and not for a name at any depth

	// literal is text that every match contains. It rules out nearly all paths,
	// so that most expressions are never even compiled.
	literal    string
	expression func() *regexp.Regexp // nil if the literal is the whole pattern
}

// parse returns the patterns of an ignore file, in their order.
func parse(file string) []pattern {
	var patterns []pattern
	for line := range strings.SplitSeq(file, "\n") {
		line = trimSpaces(strings.TrimSuffix(line, "\r"))
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.dirsOnly = strings.CutSuffix(line, "/")
		p.anchored = strings.Contains(line, "/")
		line = strings.TrimPrefix(line, "/")
		if !strings.ContainsAny(line, `*?[\`) {
			p.literal = line
			patterns = append(patterns, p)
			continue
		}
		source, literal, valid := translate(line)
		if !valid {
			continue // to git, a malformed pattern matches nothing
		}
		p.literal = literal
		p.expression = sync.OnceValue(func() *regexp.Regexp {
			re, _ := regexp.Compile("(?s)^" + source + "$") // nil if the expression is malformed
			return re
		})
		patterns = append(patterns, p)
	}
	return patterns
}

// trimSpaces removes trailing spaces, except a space that a backslash protects.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return trimmed + " "
	}
	return trimmed
}

// matches takes a path relative to the directory of the pattern's file, and its last name.
func (p *pattern) matches(path, name string, isDir bool) bool {
	if p.dirsOnly && !isDir {
		return false
	}
	if !p.anchored {
		path = name
	}
	if p.expression == nil {
		return path == p.literal
	}
	if !strings.Contains(path, p.literal) {
		return false
	}
	re := p.expression()
	return re != nil && re.MatchString(path)
}

// translate returns the regular expression for a glob, and its longest literal part.
func translate(glob string) (source, longest string, valid bool) {
	var out strings.Builder
	var literal []byte
	endLiteral := func(wildcard string) {
		if len(literal) > len(longest) {
			longest = string(literal)
		}
		out.WriteString(regexp.QuoteMeta(string(literal)) + wildcard)
		literal = literal[:0]
	}
	for rest := glob; rest != ""; {
		switch rest[0] {
		case '*':
			startsName := len(rest) == len(glob) || glob[len(glob)-len(rest)-1] == '/'
			after := strings.TrimLeft(rest, "*")
			crosses := startsName && len(rest)-len(after) > 1
			switch {
			case crosses && after == "":
				endLiteral(".*")
			case crosses && after[0] == '/':
				endLiteral("(?:.*/)?")
				after = after[1:]
			default:
				endLiteral("[^/]*")
			}
			rest = after
		case '?':
			endLiteral("[^/]")
			rest = rest[1:]
		case '[':
			class, after, closed := translateClass(rest[1:])
			if !closed {
				return "", "", false
			}
			endLiteral(class)
			rest = after
		case '\\':
			if len(rest) == 1 {
				return "", "", false
			}
			literal = append(literal, rest[1])
			rest = rest[2:]
		default:
			literal = append(literal, rest[0])
			rest = rest[1:]
		}
	}
	endLiteral("")
	return out.String(), longest, true
}

var namedClass = regexp.MustCompile(`^\[:[a-z]*:\]`)

// translateClass translates what follows a [, up to the ] that closes it.
func translateClass(glob string) (class, rest string, closed bool) {
	opening := "["
	if strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^") {
		opening = "[^/"
		glob = glob[1:]
	}
	var members strings.Builder
	for glob != "" {
		if glob[0] == ']' && members.Len() > 0 {
			return opening + members.String() + "]", glob[1:], true
		}
		if named := namedClass.FindString(glob); named != "" {
			members.WriteString(named)
			glob = glob[len(named):]
			continue
		}
		var low rune
		low, glob = nextRune(glob)
		high := low
		if len(glob) > 1 && glob[0] == '-' && glob[1] != ']' {
			high, glob = nextRune(glob[1:])
		}
		fmt.Fprintf(&members, `\x{%x}-\x{%x}`, low, max(low, high))
	}
	return "", "", false
}

func nextRune(glob string) (r rune, rest string) {
	glob = strings.TrimPrefix(glob, `\`)
	r, size := utf8.DecodeRuneInString(glob)
	return r, glob[size:]
}
