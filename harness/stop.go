package harness

import (
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func stop(reason string) *session.Stop {
	return &session.Stop{Reason: session.StopReason{Type: reason}}
}

func requiresAction(ids []string) *session.Stop {
	return &session.Stop{Reason: session.StopReason{Type: session.RequiresAction, EventIDs: ids}}
}

func refusal(r model.Refusal) *session.Stop {
	why := stop(session.Refusal)
	why.Details = &session.StopDetails{Type: session.Refusal}
	if slices.Contains(wire.RefusalCategories, r.Category) {
		why.Details.Category = &r.Category
	}
	if r.Explanation != "" {
		why.Details.Explanation = &r.Explanation
	}
	return why
}

// stopReasonOf reads the idle event of a thread or a session.
func stopReasonOf(idle session.Entry) string { return wire.As[session.Stop](idle.Body).Reason.Type }

// pausesTurn reports whether a turn goes on after going idle for a reason.
func pausesTurn(reason string) bool {
	return reason == session.RequiresAction || reason == session.BudgetReached
}

// giveUp returns the error event that ends a turn.
func giveUp(message string) session.Entry {
	detail := session.ErrorDetail{Type: "unknown_error", Message: message, RetryStatus: session.Tag{Type: session.Exhausted}}
	return session.NewEvent(session.Error, session.ErrorEvent{Error: detail})
}
