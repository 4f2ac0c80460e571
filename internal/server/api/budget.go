package api

import (
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// checkBudgetable refuses an agent whose cost a budget could not measure.
func (a *api) checkBudgetable(agent *wire.SessionAgent) error {
	for _, id := range agent.Models() {
		if !a.Priced(id) {
			return because("model_not_budgetable",
				"budget: the model %s has no price; go without a budget, or add the model to the server's prices", wire.Quote(id))
		}
	}
	return nil
}

// checkNewBudget judges a budget that is to replace a session's own.
func (a *api) checkNewBudget(s *wire.Session, head *store.Head, budget *session.Budget) error {
	switch state := &head.State; {
	case s.Budget == nil:
		return because("budget_create_only", "budget: session %s has none, and one can be set only when a session is created", s.ID)
	case state.Unpriced:
		return because("model_not_budgetable", "budget: session %s has used tokens that had no price; set the budget to null to go on", s.ID)
	case budget.MaxListCost.Nano() <= state.Cost:
		return because("budget_not_raised", "budget.max_list_cost: must be above the session's list cost, which is about %s cents",
			session.MoneyOf(state.Cost).Amount)
	}
	return a.checkBudgetable(&s.Agent)
}

// stoppedAtCap reports whether a session's turn waits for a higher budget. One
// whose last reply both ended the turn and reached the cap does not.
func stoppedAtCap(v store.View, head *store.Head) (bool, error) {
	if head.Busy() || !head.State.Capped() {
		return false, nil
	}
	last, err := v.Entries(head.ID, session.Query{Types: []string{session.StatusIdle}, Last: 1})
	if len(last) == 0 {
		return false, err
	}
	// One thread's question hides that another has stopped.
	reason := gjson.GetBytes(last[0].Body, "stop_reason.type").Str
	return reason == session.BudgetReached || reason == session.RequiresAction && len(head.State.Threads) > 1, nil
}

// checkUnderCap refuses input that would ask for more work than is paid for.
func checkUnderCap(head *store.Head) error {
	if head.State.Capped() {
		return wire.Invalid("", "the session has reached its budget, and takes only results, confirmations and interrupts; raise or remove the budget first")
	}
	return nil
}
