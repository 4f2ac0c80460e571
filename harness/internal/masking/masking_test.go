package masking

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// This is too large for a transcript, which folds its log again at every step.
func TestTooManyBytesMaskOldMediaAndKeepNew(t *testing.T) {
	source := &model.Source{Type: "base64", MediaType: "application/pdf", Data: strings.Repeat("A", maxRequestBytes/2+4)}
	message := session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{{Type: model.Document, Source: source}}})
	var b prompt.Builder
	message.ID = "old"
	b.Apply(message)
	if excess := excessMedia(&b); len(excess) > 0 {
		t.Fatalf("masked %+v under the limit", excess)
	}
	b.Apply(session.NewEvent(session.RequestStart, nil))
	b.Apply(session.NewPrivate(session.RequestEnd, prompt.Ending{Stop: model.EndTurn}))
	message.ID = "new"
	b.Apply(message)
	if excess := excessMedia(&b); len(excess) != 1 || excess[0].EventID != "old" {
		t.Errorf("got %+v", excess)
	}
}
