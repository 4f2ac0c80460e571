package compat

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

const pingInterval = 5 * time.Millisecond

// A stream sends one reply as server-sent events. Its methods that return a
// bool report whether to go on.
type stream struct {
	ctx     context.Context
	w       http.ResponseWriter
	service Service
	req     *request
	reply   standin.Reply
	failure object // the API's error event

	cached, sent, deltas int
	hidden               int // bytes of reasoning that only the total counts
	obstructed           bool
}

func (s *stream) callID(b standin.Block) string { return cmp.Or(b.ID, "call_"+rand.Text()) }

func (s *stream) words(text string, send func(word string)) bool {
	for word := range strings.SplitAfterSeq(text, " ") {
		if s.deltas == s.reply.After && !s.obstruct() {
			return false
		}
		send(word)
		s.deltas, s.sent = s.deltas+1, s.sent+len(word)
	}
	return s.ctx.Err() == nil
}

// obstruct applies the reply's gate and fault, the first time that it is called.
func (s *stream) obstruct() bool {
	if s.obstructed {
		return true
	}
	s.obstructed = true
	s.flush()
	if s.reply.Gate != nil {
		select {
		case <-s.reply.Gate:
		case <-s.ctx.Done():
		}
	}
	switch s.reply.Fault {
	case standin.ErrorEvent:
		s.send(s.failure)
	case standin.Cut:
		panic(http.ErrAbortHandler)
	case standin.Hang:
		<-s.ctx.Done()
	case standin.Pings:
		for s.ctx.Err() == nil {
			fmt.Fprint(s.w, ": ping\n\n")
			s.send(object{"type": "keepalive"})
			s.flush()
			time.Sleep(pingInterval)
		}
	}
	return s.reply.Fault == 0
}

// send ignores failures to write, which also end the context.
func (s *stream) send(event object) {
	if name, ok := event["type"]; ok {
		fmt.Fprintf(s.w, "event: %s\n", name)
	}
	data, _ := json.Marshal(event)
	fmt.Fprintf(s.w, "data: %s\n\n", data)
}

func (s *stream) flush() { _ = http.NewResponseController(s.w).Flush() }
