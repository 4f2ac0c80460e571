//go:build linux

package e2e

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// The extended tests run the other two programs.
func TestARealProgramRunsASession(t *testing.T) {
	t.Parallel()
	realCodex.runsASession(t)
}

// runsASession takes one session through all its steps, since a program is slow to start.
func (p realProgram) runsASession(t *testing.T) {
	r := p.newRig(t)
	var holdNext atomic.Bool
	holding := make(chan struct{}, 1)
	r.respond = func(req *standin.Request) standin.Reply {
		reply := p.respond(req)
		if len(req.Tools) > 0 && holdNext.CompareAndSwap(true, false) {
			reply, _ = held(reply)
			holding <- struct{}{}
		}
		return reply
	}
	s := r.start().open(obj{"system": "Answer in English.", "tools": list{askingForAll, customTool("lookup")}})

	r.followsConfirmations(s)
	contains(t, r.lastStep().System, "Answer in English.")
	r.takesAnImage(s)
	r.callsACustomTool(s)
	r.outlivesTheServerInACommand(s)

	holdNext.Store(true)
	s.send(message("say twice"))
	eventually(t, "the model's request", func() bool { return len(holding) > 0 })
	r.restart(os.Kill)
	s.reconnect()
	equal(t, "the messages after a request was cut", s.untilIdle("end_turn").of("agent.message").texts(), []string{"You said: twice"})

	r.stopsAtAnInterrupt(s)
	r.hasNoModelKey(s)
	r.remembers(s.fork(obj{}), "tee allowed")
	equal(t, "the audit", s.audit(), nil)
}

func (r *programRig) followsConfirmations(s *session) {
	t := r.t
	use := s.decide("$ echo $((6 * 7)) | tee allowed", "allow")
	has(t, use, obj{"name": "bash", "input.command": "echo $((6 * 7)) | tee allowed", "evaluated_permission": "ask"})
	events := s.untilIdle("end_turn")
	equal(t, "the result", strings.TrimSpace(said(events.of("agent.tool_result"))), "42")
	contains(t, events.answer(), "42")

	s.decide("$ touch denied", "deny")
	events = s.untilIdle("end_turn")
	equal(t, "which results are errors", events.of("agent.tool_result").each("is_error"), []string{"true"})
	equal(t, "the files", s.operate("main", "ls"), "allowed\n")
	equal(t, "the errors", s.history().of("session.error").raw(), []string{})
}

func (r *programRig) takesAnImage(s *session) {
	var picture bytes.Buffer
	must(r.t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 30))))
	source := obj{"type": "base64", "media_type": "image/png", "data": base64.StdEncoding.EncodeToString(picture.Bytes())}
	s.send(obj{"type": "user.message", "content": list{obj{"type": "text", "text": "say look"}, obj{"type": "image", "source": source}}})
	s.untilIdle("end_turn")
	hasImage := slices.ContainsFunc(r.lastStep().Messages, func(m standin.Message) bool {
		return slices.ContainsFunc(m.Blocks, func(b standin.Block) bool { return b.Type == "image" })
	})
	equal(r.t, "that the model got the image", hasImage, true)
}

func (r *programRig) callsACustomTool(s *session) {
	s.send(message(`call lookup {"word":"owl"}`))
	events := s.untilIdle("requires_action")
	has(r.t, events.of("agent.custom_tool_use").last(), obj{"name": "lookup", "input.word": "owl"})
	s.send(result(asked(events)[0], "a bird"))
	events = append(events, s.untilIdle("end_turn")...)
	contains(r.t, events.answer(), "a bird")
	equal(r.t, "the program's own reports of that call", events.of("agent.tool_use").raw(), []string{})
}

func (r *programRig) outlivesTheServerInACommand(s *session) {
	s.decide("$ "+gated+"; echo after", "allow")
	s.awaitFile("runs")
	r.server.signal(os.Kill)
	writeFile(r.t, s.file("go"), "")
	r.serve(r.flags...)
	s.reconnect()
	events := s.untilIdle("end_turn")
	equal(r.t, "the number of results", len(events.of("agent.tool_result")), 1)
	contains(r.t, said(events.of("agent.tool_result")), "before")
	contains(r.t, events.answer(), "before")
	equal(r.t, "the command's runs", readFile(r.t, s.file("runs")), "ran\n")
}

func (r *programRig) stopsAtAnInterrupt(s *session) {
	job, marker := sleeper()
	s.decide("$ bash -c '"+job+"'", "allow") // Claude Code refuses a bare sleep
	eventually(r.t, "the command to start", func() bool { return running(marker) })
	s.send(interrupt)
	s.untilIdle("end_turn")
	eventually(r.t, "the command's end", func() bool { return !running(marker) })
	history := s.history()
	equal(r.t, "the calls that have results", history.of("agent.tool_result").each("tool_use_id"), history.of("agent.tool_use").ids())
	equal(r.t, "the next answer", s.turn("say on").answer(), "You said: on")
}

func (r *programRig) hasNoModelKey(s *session) {
	s.decide("$ env >variables", "allow")
	s.untilIdle("end_turn")
	variables := readFile(r.t, s.file("variables"))
	contains(r.t, variables, "WAKEFUL_GATEWAY=")
	lacks(r.t, variables, modelKey, openAIKey, r.key)
	found := script(r.t, s.folder(), "grep -rlF -D skip -e "+modelKey+" -e "+openAIKey+" home workspace tmp || [ $? = 1 ]")
	equal(r.t, "the files that hold a model's key", found, "")
}
