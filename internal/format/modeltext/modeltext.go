// Package modeltext formats the text that Wakeful itself writes for a model.
//
// The harness, the mounts and the remote worker all add notes to what a model
// reads. They share this package so that the notes look alike.
package modeltext

import (
	"strings"

	"github.com/wakeful/wakeful/model"
)

// OutcomeUnknown ends the result of a call that was cut off from its caller.
const OutcomeUnknown = "The outcome of this call is unknown: it may have run in full, in part or not at all. Check before you repeat it."

// Aside marks text as Wakeful's own, and not a user's or a tool's. The marker is
// part of stored conversations, so it must not change.
func Aside(text string) model.Block { return model.TextBlock("[Wakeful: " + text + "]") }

// IsAside reports whether a block has the form that [Aside] gives.
func IsAside(b model.Block) bool {
	return b.Type == model.Text && strings.HasPrefix(b.Text, "[Wakeful: ") && strings.HasSuffix(b.Text, "]")
}

// Shorten cuts the middle out of a text that is longer than limit bytes.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2], "") + " […] " + strings.ToValidUTF8(text[len(text)-limit/2:], "")
}
