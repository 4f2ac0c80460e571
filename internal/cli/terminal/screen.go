package terminal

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

// A Screen shows a session's events: the agent's words on Stdout, all else on Stderr.
type Screen struct {
	Stdout, Stderr io.Writer

	JSON       bool // Stdout gets the events as they are, one a line
	AnswerOnly bool // Stdout gets only the words that end the turn
	Transcript bool // others' messages and past errors are shown too
	Timed      bool // calls have their times, and turns their cost

	progress
	Status    statusLine
	previewID string // the message being streamed
	previewed int    // how many bytes of it have been shown
	MidLine   bool
	held      []string // words that may turn out to be the answer
}

// Show prints an event, and tracks the session's progress.
func (s *Screen) Show(event gjson.Result) {
	ours := event.Get("id").Str == s.AwaitedMessage
	s.Track(event)
	s.Status.track(event)
	if s.JSON {
		if event.Get("id").Exists() { // as against a preview
			fmt.Fprintln(s.Stdout, printableJSON(event.Get("@ugly").Raw))
		}
		return
	}
	switch event.Get("type").Str {
	case session.UserMessage:
		if s.Transcript && !ours {
			s.Note("> %s", strings.ReplaceAll(TextOf(event, "\n"), "\n", "\n> "))
		}
	case session.UserInterrupt:
		if s.Transcript {
			s.Note("> (interrupt)")
		}
	case session.UserDefineOutcome:
		if s.Transcript {
			s.Note("> (outcome) %s", strings.TrimSpace(excerpt(event.Get("description").Str)))
		}
	case session.EvaluationStart:
		s.FaintNote("grading the work, round %d", event.Get("iteration").Int()+1)
	case session.EvaluationEnd:
		s.Note("verdict: %s\n%s", strings.ReplaceAll(event.Get("result").Str, "_", " "), excerpt(event.Get("explanation").Str))
	case wire.EventDelta, session.AgentMessage:
		if event.Get("delta.type").Str != wire.ToolOutput { // which is for the status line
			s.showMessage(event)
		}
	case session.RequestStart:
		s.flushHeld(s.Stderr)
	case session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		s.flushHeld(s.Stderr)
		input, when := event.Get("input"), ""
		if s.Timed {
			when = "[" + s.elapsed(event) + "] "
		}
		subject := subjectOf(input)
		if folder := input.Get("path").Str; folder != "" && subject == input.Get("pattern").Str {
			subject += " in " + folder
		}
		s.Note("%s→ %s %s", when, event.Get("name").Str, strings.TrimSpace(excerpt(subject)))
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		if text := TextOf(event, "\n"); strings.TrimSpace(text) != "" {
			s.FaintNote("%s", excerpt(text))
		}
	case session.AgentSent:
		s.Note("→ to %s: %s", cmp.Or(event.Get("to_agent_name").Str, "the agent"), strings.TrimSpace(excerpt(TextOf(event, "\n"))))
	case session.AgentReceived:
		s.FaintNote("← from %s: %s", cmp.Or(event.Get("from_agent_name").Str, "the agent"), strings.TrimSpace(excerpt(TextOf(event, "\n"))))
	case session.AgentCompacted:
		s.FaintNote("the context was full, and has been compacted")
	case session.Error:
		message := event.Get("error.message").Str
		if event.Get("error.retry_status.type").Str == session.Retrying {
			s.Note("retrying after an error: %s", message)
		} else if s.Transcript {
			s.Note("error: %s", message)
		}
	case session.StatusIdle:
		s.showIdle(event)
	default:
		s.showWorkflow(event)
	}
}

// subjectOf returns the part of a call's input that says the most. Agent programs have their own names for a path.
func subjectOf(input gjson.Result) string {
	for _, field := range []string{"command", "file_path", "filePath", "filepath", "changes.0.path", "pattern"} {
		if subject := input.Get(field).Str; subject != "" {
			return subject
		}
	}
	return input.Raw
}

// showMessage prints a message or a preview of one, leaving out any part that is already on the screen.
func (s *Screen) showMessage(event gjson.Result) {
	switch preview := event.Get("type").Str == wire.EventDelta; {
	case s.AnswerOnly && preview:
	case s.AnswerOnly:
		s.held = append(s.held, strings.TrimSuffix(TextOf(event, ""), "\n"))
	case preview:
		if id := event.Get("event_id").Str; id != s.previewID {
			s.EndLine()
			s.previewID = id
			s.previewed = 0
		}
		text := event.Get("delta.content.text").Str
		s.previewed += len(text)
		s.Say(text)
	default:
		text := TextOf(event, "")
		if event.Get("id").Str == s.previewID {
			text = text[min(s.previewed, len(text)):]
		}
		s.Say(text)
		s.EndLine()
	}
}

func (s *Screen) flushHeld(to io.Writer) {
	for _, text := range s.held {
		s.Clear()
		fmt.Fprintln(to, Printable(text))
	}
	s.held = nil
}

func (s *Screen) showIdle(idle gjson.Result) {
	s.EndLine()
	if s.Ended {
		s.flushHeld(s.Stdout)
	}
	switch {
	case s.Waiting == nil && s.Timed:
		s.FaintNote("[%s] the turn is over; the session has used %s", s.elapsed(idle), s.describeUsage())
	case s.Transcript:
		for _, call := range s.Unapproved() {
			s.Note("%s (%s) waits for approval", call.Get("name").Str, call.Get("id").Str)
		}
	}
}

// Say prints a part of the agent's message.
func (s *Screen) Say(text string) {
	if text != "" {
		s.Clear()
		fmt.Fprint(s.Stdout, Printable(text))
		s.MidLine = !strings.HasSuffix(text, "\n")
	}
}

// EndLine finishes a line that the agent's message has left open.
func (s *Screen) EndLine() {
	s.Clear()
	if s.MidLine {
		s.Say("\n")
	}
}

// Note prints a line on standard error.
func (s *Screen) Note(format string, args ...any) {
	s.EndLine()
	fmt.Fprintln(s.Stderr, Printable(fmt.Sprintf(format, args...)))
}

// FaintNote is a note that a reader may skip.
func (s *Screen) FaintNote(format string, args ...any) {
	s.EndLine()
	fmt.Fprintln(s.Stderr, s.Faint(Printable(fmt.Sprintf(format, args...))))
}

// TextOf joins the text of an event's content blocks.
func TextOf(event gjson.Result, separator string) string {
	var parts []string
	for _, block := range event.Get("content").Array() {
		parts = append(parts, cmp.Or(block.Get("text").Str, "("+block.Get("type").Str+")"))
	}
	return strings.Join(parts, separator)
}

// FormatInput shows all of a call's input, since a person approves all of it.
func FormatInput(input gjson.Result) string {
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

// Printable neutralizes control characters, so that text cannot control the terminal that shows it.
func Printable(text string) string {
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
