package projection

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Meter holds the status of a session or a thread, and what it has used.
type Meter struct {
	Status  session.Status        `json:"status"`
	Updated time.Time             `json:"updated"` // the time of its last entry
	Tokens  model.Usage           `json:"tokens,omitzero"`
	Active  time.Duration         `json:"active"` // time spent running, up to Updated
	Web     session.ServerToolUse `json:"web,omitzero"`

	Cost     int64 `json:"cost,omitempty"`     // in billionths of a dollar
	Unpriced bool  `json:"unpriced,omitempty"` // some usage has no price, so Cost is too low
}

// useOf returns what one entry adds to a meter.
func (s *State) useOf(e session.Entry) (use Meter) {
	switch {
	case e.Type == session.Charged:
		use = charged(wire.As[session.Charge](e.Private))
	case e.Type == session.RequestEnd, e.Type == session.CallJudged:
		// The default harness no longer writes a cost here. If an entry has one, its request
		// came before an upgrade, and the entry was held back until after.
		if !s.Charged || s.Harness == "" && gjson.GetBytes(e.Private, "cost").Exists() {
			use = charged(InlineCharge(e))
		}
	case e.Type == session.AgentToolResult:
		use.Web = webUse(gjson.GetBytes(e.Private, "ran").Str)
	case e.Type == session.AgentToolUse && countsWhenMade(e):
		use.Web = webUse(gjson.GetBytes(e.Body, "name").Str)
	}
	return use
}

func charged(charge session.Charge) Meter {
	if charge.Cost == nil {
		return Meter{Tokens: charge.Usage, Unpriced: charge.Usage != model.Usage{}}
	}
	return Meter{Tokens: charge.Usage, Cost: *charge.Cost}
}

// InlineCharge reads a request's charge from its [session.RequestEnd] or
// [session.CallJudged] entry. Logs from before [session.Charged] hold it there.
func InlineCharge(e session.Entry) session.Charge {
	charge := wire.As[session.Charge](e.Private)
	if e.Public() {
		charge.Usage = wire.As[session.RequestResult](e.Body).Usage
	}
	return charge
}

// countsWhenMade reports whether a call is counted as soon as it is logged. If a harness
// marks a call as "metered", the call is counted only when its result says "ran", so a call
// that is denied or interrupted first is not counted.
func countsWhenMade(call session.Entry) bool {
	denied := gjson.GetBytes(call.Body, "evaluated_permission").Str == session.Deny
	return !denied && !gjson.GetBytes(call.Private, "metered").Bool()
}

func webUse(tool string) (use session.ServerToolUse) {
	switch tool {
	case session.WebSearch:
		use.Searches = 1
	case session.WebFetch:
		use.Fetches = 1
	}
	return use
}

// count advances the meter to a time, and adds use to it. An empty status is no change.
func (m *Meter) count(at time.Time, status session.Status, use Meter) {
	m.Active = m.activeAt(at)
	m.Updated = at
	m.Status = cmp.Or(status, m.Status)
	m.Tokens = Sum(m.Tokens, use.Tokens)
	m.Web.Searches += use.Web.Searches
	m.Web.Fetches += use.Web.Fetches
	m.Cost += use.Cost
	m.Unpriced = m.Unpriced || use.Unpriced
}

// Sum adds up tokens.
func Sum(a, b model.Usage) model.Usage {
	return model.Usage{Input: a.Input + b.Input, Output: a.Output + b.Output, CacheRead: a.CacheRead + b.CacheRead, CacheWrite: a.CacheWrite + b.CacheWrite}
}

// Usage returns what has been used up to now.
func (m *Meter) Usage(now time.Time) session.Totals {
	usage := session.Totals{
		InputTokens:          m.Tokens.Input,
		OutputTokens:         m.Tokens.Output,
		CacheReadInputTokens: m.Tokens.CacheRead,
		CacheCreation:        session.CacheCreation{FiveMinutes: m.Tokens.CacheWrite},
		ActiveSeconds:        m.activeAt(now).Round(time.Millisecond).Seconds(),
		ServerToolUse:        m.Web,
	}
	if !m.Unpriced {
		usage.ListCost = new(session.MoneyOf(m.Cost))
	}
	return usage
}

func (m *Meter) activeAt(now time.Time) time.Duration {
	if m.Status != session.Running {
		return m.Active
	}
	return m.Active + max(now.Sub(m.Updated), 0)
}
