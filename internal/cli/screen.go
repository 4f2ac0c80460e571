package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// excerptLines is how much of a tool's output is shown.
const excerptLines = 8

// A screen shows a session's events: the agent's words on out, all else on aside.
type screen struct {
	out, aside io.Writer

	json       bool // out gets the events as they are, one a line
	answerOnly bool // out gets only the words that end the turn
	transcript bool // others' messages and past errors are shown too
	timed      bool // calls have their times, and turns their cost

	progress
	status    statusLine
	previewID string // the message being streamed
	previewed int    // how many bytes of it have been shown
	midLine   bool
	held      []string // words that may turn out to be the answer
}

func (s *screen) show(event gjson.Result) {
	ours := event.Get("id").Str == s.awaited
	s.track(event)
	s.status.track(event)
	if s.json {
		if event.Get("id").Exists() { // as against a preview
			fmt.Fprintln(s.out, printableJSON(event.Get("@ugly").Raw))
		}
		return
	}
	switch event.Get("type").Str {
	case session.UserMessage:
		if s.transcript && !ours {
			s.note("> %s", strings.ReplaceAll(textOf(event, "\n"), "\n", "\n> "))
		}
	case session.UserInterrupt:
		if s.transcript {
			s.note("> (interrupt)")
		}
	case session.UserDefineOutcome:
		if s.transcript {
			s.note("> (outcome) %s", strings.TrimSpace(excerpt(event.Get("description").Str)))
		}
	case session.EvaluationStart:
		s.murmur("grading the work, round %d", event.Get("iteration").Int()+1)
	case session.EvaluationEnd:
		s.note("verdict: %s\n%s", strings.ReplaceAll(event.Get("result").Str, "_", " "), excerpt(event.Get("explanation").Str))
	case wire.EventDelta, session.AgentMessage:
		s.words(event)
	case session.RequestStart:
		s.release(s.aside)
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		s.release(s.aside)
		input, when := event.Get("input"), ""
		if s.timed {
			when = "[" + s.elapsed(event) + "] "
		}
		subject := cmp.Or(input.Get("command").Str, input.Get("file_path").Str, input.Get("pattern").Str, input.Raw)
		if folder := input.Get("path").Str; folder != "" && subject == input.Get("pattern").Str {
			subject += " in " + folder
		}
		s.note("%s→ %s %s", when, event.Get("name").Str, strings.TrimSpace(excerpt(subject)))
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		if text := textOf(event, "\n"); strings.TrimSpace(text) != "" {
			s.murmur("%s", excerpt(text))
		}
	case session.AgentSent:
		s.note("→ to %s: %s", cmp.Or(event.Get("to_agent_name").Str, "the agent"), strings.TrimSpace(excerpt(textOf(event, "\n"))))
	case session.AgentReceived:
		s.murmur("← from %s: %s", cmp.Or(event.Get("from_agent_name").Str, "the agent"), strings.TrimSpace(excerpt(textOf(event, "\n"))))
	case session.AgentCompacted:
		s.murmur("the context was full, and has been folded")
	case session.Error:
		if message := event.Get("error.message").Str; event.Get("error.retry_status.type").Str == wire.Retrying {
			s.note("retrying after an error: %s", message)
		} else if s.transcript {
			s.note("error: %s", message)
		}
	case session.StatusIdle:
		s.rest(event)
	}
}

// words shows a message or a preview of one, and no part of it twice.
func (s *screen) words(event gjson.Result) {
	switch preview := event.Get("type").Str == wire.EventDelta; {
	case s.answerOnly && preview:
	case s.answerOnly:
		s.held = append(s.held, strings.TrimSuffix(textOf(event, ""), "\n"))
	case preview:
		if id := event.Get("event_id").Str; id != s.previewID {
			s.endLine()
			s.previewID = id
			s.previewed = 0
		}
		text := event.Get("delta.content.text").Str
		s.previewed += len(text)
		s.say(text)
	default:
		text := textOf(event, "")
		if event.Get("id").Str == s.previewID {
			text = text[min(s.previewed, len(text)):]
		}
		s.say(text)
		s.endLine()
	}
}

func (s *screen) release(to io.Writer) {
	for _, text := range s.held {
		s.clear()
		fmt.Fprintln(to, printable(text))
	}
	s.held = nil
}

func (s *screen) rest(idle gjson.Result) {
	s.endLine()
	if s.ended {
		s.release(s.out)
	}
	switch {
	case s.waiting == nil && s.timed:
		s.murmur("[%s] the turn is over; the session has used %s", s.elapsed(idle), s.spent())
	case s.transcript:
		for _, call := range s.unapproved() {
			s.note("%s (%s) waits for approval", call.Get("name").Str, call.Get("id").Str)
		}
	}
}

func (s *screen) say(text string) {
	if text != "" {
		s.clear()
		fmt.Fprint(s.out, printable(text))
		s.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (s *screen) endLine() {
	s.clear()
	if s.midLine {
		s.say("\n")
	}
}

func (s *screen) note(format string, args ...any) {
	s.endLine()
	fmt.Fprintln(s.aside, printable(fmt.Sprintf(format, args...)))
}

// murmur is a note that a reader may skip.
func (s *screen) murmur(format string, args ...any) {
	s.endLine()
	fmt.Fprintln(s.aside, s.faint(printable(fmt.Sprintf(format, args...))))
}

func textOf(event gjson.Result, separator string) string {
	var parts []string
	for _, block := range event.Get("content").Array() {
		parts = append(parts, cmp.Or(block.Get("text").Str, "("+block.Get("type").Str+")"))
	}
	return strings.Join(parts, separator)
}

// inFull shows all of a call's input, since a person approves all of it.
func inFull(input gjson.Result) string {
	var lines []string
	for name, value := range input.ForEach {
		text := strings.ReplaceAll(name.Str+": "+value.String(), "\r", `\r`)
		lines = append(lines, "  "+strings.ReplaceAll(text, "\n", "\n    "))
	}
	return strings.Join(lines, "\n")
}

// excerpt returns the start of a text, indented.
func excerpt(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if more := len(lines) - excerptLines; more > 1 {
		lines = append(lines[:excerptLines], fmt.Sprintf("… %d more lines", more))
	}
	for i, line := range lines {
		lines[i] = fmt.Sprintf("  %.200s", line)
	}
	return strings.Join(lines, "\n")
}

// printable keeps text from steering the terminal that shows it.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
