package wire

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/wakeful/wakeful/session"
)

type (
	// A finisher checks what tags cannot, and fills in defaults.
	finisher interface{ finish() error }

	// A shorthand is an object that may be written as a bare string. The string
	// stands for the object that longhand returns.
	shorthand interface{ longhand(s string) any }
)

// finish runs after a struct's fields are decoded. The types of package session are
// public and have no methods for this, so their checks are listed here.
func finish(v any) error {
	switch v := v.(type) {
	case finisher:
		return v.finish()
	case *session.ModelConfig:
		return finishModel(v)
	case *session.Tool:
		return finishTool(v)
	case *session.ToolConfig:
		return finishToolConfig(v)
	case *session.URLSources:
		return finishURLSources(v)
	case *session.UserLocation:
		return checkLocation(v)
	case *session.MCPServer:
		return checkMCPServer(v)
	case *session.SkillRef:
		v.Version = cmp.Or(v.Version, Latest)
	case *session.Rubric:
		if v.Type == "text" && strings.TrimSpace(v.Content) == "" {
			return Invalid("content", "must say how to grade")
		}
	case *session.Budget:
		return Within("max_list_cost", checkAmount(v.MaxListCost))
	case *session.Totals:
		if v.ListCost != nil && v.ListCost.Amount != "0" {
			return Within("list_cost", checkAmount(*v.ListCost))
		}
	}
	return nil
}

// longhand returns the object that a bare string stands for in the place of v, or
// nil if v has no short form.
func longhand(v any, s string) any {
	switch v := v.(type) {
	case shorthand:
		return v.longhand(s)
	case *session.ModelConfig:
		return map[string]string{"id": s}
	case *session.Effort, *session.URLSource:
		return session.Tag{Type: s}
	}
	return nil
}

// Eleven digits of cents are a billion dollars, and fit an int64 in billionths.
var cents = regexp.MustCompile(`^[1-9]\d{0,10}$`)

func checkAmount(m session.Money) error {
	if !cents.MatchString(m.Amount) {
		return Invalid("amount", `must be a whole number of cents above zero, of at most 11 digits, such as "2500" for $25`)
	}
	return nil
}
