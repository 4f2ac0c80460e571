package harness_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// runSurroundings carries out a transcript's commands for what a model is told, and for
// requests that a service ends.
func (p *play) runSurroundings(verb, rest string) {
	switch verb {
	case "surroundings":
		p.surroundings = new(wire.As[wire.Surroundings]([]byte(rest)))
	case "prefix": // prints the latest system prompt
		p.quoteLast(session.Prefix, "system")
	case "told": // prints the latest note
		p.quoteLast(session.Note, "content.0.text")
	case "breaks":
		tokens, _ := strconv.ParseInt(rest, 10, 64)
		p.record(harness.Outcome{Err: brokenAfter(tokens)})
	case "filtered": // at a path
		p.record(harness.Outcome{Err: &model.Error{Kind: model.BadContent, Message: "filtered", Paths: [][]int{wire.As[[]int]([]byte(rest))}}})
	}
}

// brokenAfter returns the error of an attempt that has used so many input tokens, at a cent for each 50,000.
func brokenAfter(tokens int64) error {
	return &model.Error{Kind: model.Unavailable, Message: "it broke", Usage: model.Usage{Input: tokens}, Cost: new(tokens * 200)}
}

func (p *play) quoteLast(entryType, field string) {
	for line := range strings.SplitSeq(gjson.GetBytes(p.lastOf(entryType).Private, field).Str, "\n") {
		fmt.Fprintln(&p.out, strings.TrimRight("  | "+brief(line), " "))
	}
}

func (p *play) lastOf(entryType string) session.Entry {
	for _, e := range slices.Backward(p.log) {
		if e.Type == entryType {
			return e
		}
	}
	p.t.Fatalf("the log has no %s", entryType)
	return session.Entry{}
}
