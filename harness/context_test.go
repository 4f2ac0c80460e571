package harness_test

import (
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// runContext carries out a transcript's commands for windows, budgets and forks.
// Each reply costs a cent.
func (p *play) runContext(verb, rest string) {
	number, _ := strconv.Atoi(rest)
	budget := &session.Budget{Type: "limit", MaxListCost: session.Money{Currency: "USD", Amount: rest}}
	switch verb {
	case "option":
		key, value, _ := strings.Cut(rest, " ")
		p.metadata = wire.Metadata{"wakeful." + key: value}
	case "budget":
		p.budget = budget
	case "raise":
		if rest == "" {
			budget = nil
		}
		p.append(session.NewEvent(session.Updated, session.Update{Budget: wire.JSON(budget)}))
	case "system":
		if number > 0 {
			rest = strings.Repeat("a", number)
		}
		p.queue(session.NewEvent(session.SystemMessage, session.Message{Content: []model.Block{model.TextBlock(rest)}}))
	case "window":
		p.window = number
	case "overflow":
		p.record(harness.Outcome{Err: &model.Error{Kind: model.Overflow, Message: "too long", Window: number}})
	case "prints":
		p.record(harness.Outcome{Instance: harness.Instance{ID: p.action.Execute.Instance}, Unchanged: true, Result: &sandbox.Result{Content: content("text:" + rest)}})
	case "fork":
		p.append(session.NewPrivate(session.Forked, wire.Forked{}))
	case "context":
		p.append(harness.NewContext(harness.Context{Message: rest, NoTools: true}))
	}
}
