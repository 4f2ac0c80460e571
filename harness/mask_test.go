package harness

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// This is too large for a transcript, which folds its log again at every step.
func TestTooManyBytesMaskOldMediaAndKeepNew(t *testing.T) {
	source := &model.Source{Type: "base64", MediaType: "application/pdf", Data: strings.Repeat("A", maxRequestBytes/2+4)}
	message := wire.Event(session.UserMessage, wire.Message{Content: []model.Block{{Type: model.Document, Source: source}}})
	var s thread
	message.ID = "old"
	s.prompt.Apply(message)
	if excess := s.excessMedia(); len(excess) > 0 {
		t.Fatalf("masked %+v under the limit", excess)
	}
	s.prompt.Apply(wire.Event(session.RequestStart, nil))
	s.prompt.Apply(wire.Private(session.RequestEnd, prompt.Ending{Stop: model.EndTurn}))
	message.ID = "new"
	s.prompt.Apply(message)
	if excess := s.excessMedia(); len(excess) != 1 || excess[0].EventID != "old" {
		t.Errorf("got %+v", excess)
	}
}
