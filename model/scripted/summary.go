package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

const (
	// Phrases from the harness's request for a summary, and from the heading that it puts
	// above a summary.
	summaryAsked = "replaced by a summary"
	summaryGiven = "replaced by the summary"

	positionLabel = "The scripted model (no AI) cannot summarize. Its place: "
	noPosition    = "The scripted model (no AI) cannot summarize, and has lost its place."
	lostPosition  = "The scripted model (no AI) lost its place when the conversation was summarized, so the rest of this turn is dropped."
	outputGone    = "(Earlier output went when the conversation was summarized.)"
)

// A position is where a responder stood after a reply. It serves as the summary, so that the
// responder can continue from there when the earlier messages are gone.
type position struct {
	// A summary leaves the newest messages as they are. These tell which of the messages after
	// it have already been replayed.
	Call  string `json:"call,omitempty"` // the id of the last call
	Reply string `json:"reply"`          // the last reply's [fingerprint]

	Waiting []string `json:"waiting,omitempty"` // commands, or a script's messages
	Outputs bool     `json:"outputs,omitempty"` // whether any were yet to be reported
	Message string   `json:"message,omitempty"`
	InOrder int      `json:"in_order,omitempty"`
	Turn    int      `json:"turn,omitempty"`
	Left    int      `json:"left,omitempty"` // steps of Turn
}

// respond returns the next reply in a conversation, or the summary that it asks for.
func respond(messages []model.Message, r responder) ([]step, error) {
	messages = slices.DeleteFunc(slices.Clone(messages), func(m model.Message) bool {
		return m.Role == model.System || len(m.Content) == 0
	})
	if len(messages) == 0 {
		return r.next(), nil
	}
	rest, lost := resume(messages, r)
	if last := messages[len(messages)-1]; last.Role == model.User && isNote(lastBlock(last), summaryAsked) {
		summary, err := summarize(messages, rest, r)
		return []step{{say: summary}}, err
	}
	if err := replay(rest, r); err != nil {
		return nil, err
	}
	if lost && !slices.ContainsFunc(rest, holdsUserText) {
		return []step{{say: lostPosition}}, nil
	}
	return r.next(), nil
}

// summarize returns a summary that holds the position after the last reply. r has already
// replayed all of messages except rest.
func summarize(messages, rest []model.Message, r responder) (string, error) {
	var at position
	after := 0 // the index after the last reply
	for i, m := range messages {
		if m.Role == model.Assistant {
			at.Call = cmp.Or(lastCall(m), at.Call)
			at.Reply = fingerprint(m)
			after = i + 1
		}
	}
	if after == 0 {
		return noPosition, nil // it was given a transcript, in which output can pass for a message
	}
	since := messages[after:]
	if err := replay(rest[:max(len(rest)-len(since), 0)], r); err != nil {
		return "", err
	}
	// New text outlives the summary, but a result that shows an interrupt may not.
	if err := replay(since, ignoreUserText{r}); err != nil {
		return "", err
	}
	r.save(&at)
	data, err := json.Marshal(at)
	return positionLabel + string(data), err
}

type ignoreUserText struct{ responder }

func (ignoreUserText) onUserText(string) {}

// resume restores r from the summary at the start of messages, if there is one, and returns
// the messages that r has yet to replay. With another model's summary, the position is lost.
func resume(messages []model.Message, r responder) (rest []model.Message, lost bool) {
	first := messages[0].Content[0]
	if !isNote(first, summaryGiven) {
		return messages, false
	}
	var at position
	_, summary, _ := strings.Cut(gjson.GetBytes(first, "text").Str, "\n\n")
	summary, _, _ = strings.Cut(summary, "\n") // the user's earlier messages follow
	if data, ok := strings.CutPrefix(summary, positionLabel); !ok || json.Unmarshal([]byte(data), &at) != nil {
		r.restore(nil)
		return messages, true
	}
	r.restore(&at)
	if len(messages[0].Content) > 1 {
		return messages, false // the user's text follows, so no reply was kept
	}
	if at.Call != "" {
		messages = messages[max(slices.IndexFunc(messages, func(m model.Message) bool { return lastCall(m) == at.Call }), 0):]
	}
	kept := slices.IndexFunc(messages, func(m model.Message) bool { return m.Role == model.Assistant && fingerprint(m) == at.Reply })
	return messages[kept+1:], false
}

// fingerprint covers a reply's last block, which no compaction changes.
func fingerprint(m model.Message) string {
	return cmp.Or(lastCall(m), fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(gjson.GetBytes(lastBlock(m), "text").Str))))
}

func lastBlock(m model.Message) json.RawMessage { return m.Content[len(m.Content)-1] }

func lastCall(m model.Message) string { return gjson.GetBytes(lastBlock(m), "id").Str }

// isNote reports whether block starts with a note from the harness that has words in it.
func isNote(block json.RawMessage, words string) bool {
	line, _, _ := strings.Cut(gjson.GetBytes(block, "text").Str, "\n")
	return strings.HasPrefix(line, notePrefix) && strings.Contains(line, words)
}

func holdsUserText(m model.Message) bool {
	blocks, _ := m.Blocks() // it has been replayed
	return m.Role == model.User && slices.ContainsFunc(blocks, isUserText)
}
