package dreams

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/session"
)

// Limits on a transcript, in bytes. Calls and results get less room than messages, because
// they are most of a session and teach the least.
const (
	maxTranscript = 1 << 20
	maxMessage    = 16 << 10
	maxCall       = 2 << 10
)

// A transcript is read in pages of at most this size.
const (
	pageEntries = 200
	pageBytes   = 1 << 20
)

// shownTypes are the events that a transcript has. It has nothing from an entry's private
// data, so it shows no more than any key of the tenant can read.
var shownTypes = []string{
	session.UserMessage, session.SystemMessage, session.UserDefineOutcome, session.UserInterrupt, session.UserToolConfirmation,
	session.AgentMessage, session.AgentSent, session.AgentReceived, session.EvaluationEnd, session.Error,
	session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse,
	session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult,
}

// transcript returns a session's primary thread as text. Of a long one it keeps the start and the end.
func transcript(v store.View, sessionID string) (string, error) {
	s, err := v.Session(sessionID)
	if err != nil {
		return "", err
	}
	about := "Agent: " + s.Agent.Name
	if s.Title != nil {
		about += "\nTitle: " + *s.Title
	}
	header := fmt.Sprintf("# Session %s, begun %s\n%s\n", s.ID, s.CreatedAt.UTC().Format(time.RFC3339), quoted(about))

	const gap = "## Events are left out here, because the session is too long\n\n"
	room := maxTranscript - len(header) - len(gap)
	start, err := readExcerpt(v, sessionID, session.Query{}, room/2)
	if err != nil || start.whole {
		return header + strings.Join(start.events, ""), err
	}
	end, err := readExcerpt(v, sessionID, session.Query{After: start.last, Desc: true}, room-start.size)
	if !end.whole {
		start.events = append(start.events, gap)
	}
	slices.Reverse(end.events)
	return header + strings.Join(slices.Concat(start.events, end.events), ""), err
}

// An excerpt is some events as text, in the order in which they were read.
type excerpt struct {
	events []string
	size   int
	last   int64 // the position of the last of them
	whole  bool  // the query has no others
}

// readExcerpt reads as many of a query's events as fit in room.
func readExcerpt(v store.View, sessionID string, q session.Query, room int) (x excerpt, _ error) {
	q.Types = shownTypes
	q.Primary = true
	q.Public = true
	q.Limit = pageEntries
	q.MaxBytes = pageBytes
	for {
		page, err := v.Entries(sessionID, q)
		if len(page) == 0 {
			x.whole = true
			return x, err
		}
		for _, e := range page {
			text := describe(e)
			if x.size+len(text) > room {
				return x, nil
			}
			x.events = append(x.events, text)
			x.size += len(text)
			x.last = e.Seq
		}
		if q.Desc {
			q.Before = x.last
		} else {
			q.After = x.last
		}
	}
}

// describe returns one event as a heading and quoted lines.
func describe(e session.Entry) string {
	body := gjson.ParseBytes(e.Body)
	var text string
	limit := maxCall
	switch e.Type {
	case session.UserMessage, session.SystemMessage, session.AgentMessage, session.AgentSent, session.AgentReceived:
		text = contentText(body)
		limit = maxMessage
	case session.UserDefineOutcome:
		text = body.Get("description").Str
		limit = maxMessage
	case session.EvaluationEnd:
		text = body.Get("result").Str + "\n" + body.Get("explanation").Str
	case session.Error:
		text = body.Get("error.message").Str
	case session.UserToolConfirmation:
		text = body.Get("result").Str + "\n" + body.Get("deny_message").Str
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		text = body.Get("name").Str + " " + body.Get("input").Raw
	default:
		text = contentText(body)
	}
	heading := "## " + e.Type + " " + e.Time.UTC().Format(time.RFC3339)
	if body.Get("is_error").Bool() {
		heading += " (error)"
	}
	return heading + "\n" + quoted(modeltext.Shorten(text, limit)) + "\n"
}

// contentText returns the text of a body's blocks, and only the type of any other block.
func contentText(body gjson.Result) string {
	var parts []string
	for _, block := range body.Get("content").Array() {
		if blockType := block.Get("type").Str; blockType == "text" {
			parts = append(parts, block.Get("text").Str)
		} else {
			parts = append(parts, "["+blockType+"]")
		}
	}
	return strings.Join(parts, "\n")
}

// quoted marks every line of a text, so that no web page or tool can forge a heading and
// pass for the user. It drops the other characters that could start a line or upset grep.
func quoted(text string) string {
	text = strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) {
			return -1
		}
		return r
	}, strings.TrimSpace(text))
	if text == "" {
		return ""
	}
	return "| " + strings.ReplaceAll(text, "\n", "\n| ") + "\n"
}
