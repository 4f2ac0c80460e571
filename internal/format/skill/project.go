package skill

import (
	"cmp"
	"fmt"
	"strings"
)

// ParseInProject reads the start of a manifest that lies in a project. Other agent programs
// accept a manifest there with no front matter. The folder then names the skill, and the first
// line describes it.
func ParseInProject(start, folder string) (Card, error) {
	text := strings.TrimSpace(start)
	if text == "" || strings.HasPrefix(text, "---") {
		return Parse([]byte(start), folder)
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	description := cmp.Or(strings.Trim(lines[0], "# \t"), folder)
	if strings.HasPrefix(lines[0], "#") && len(lines) > 1 { // a title alone says little
		description += ": " + strings.Trim(lines[1], "# \t")
	}
	return Card{Name: folder, Description: fmt.Sprintf("%.*s", maxDescription, description)}, nil
}
