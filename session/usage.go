package session

import "github.com/wakeful/wakeful/model"

// A Charge is what one model request used. It is the data of a [Charged] entry.
type Charge struct {
	ActionID string      `json:"action_id"` // the id that the harness gave the request
	Usage    model.Usage `json:"model_usage"`

	// Cost is the list price in billionths of a dollar, or nil if the model has none.
	Cost *int64 `json:"cost,omitempty"`
}
