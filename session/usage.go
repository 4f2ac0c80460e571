package session

import (
	"strconv"

	"github.com/wakeful/wakeful/model"
)

// A Charge is what one model request used. It is the data of a [Charged] entry.
type Charge struct {
	ActionID string      `json:"action_id"` // the id that the harness gave the request
	Usage    model.Usage `json:"model_usage"`

	// Cost is the list price in billionths of a dollar, or nil if the model has none.
	Cost *int64 `json:"cost,omitempty"`
}

// RequestResult is the body of span.model_request_end.
type RequestResult struct {
	StartID string      `json:"model_request_start_id"`
	IsError bool        `json:"is_error"`
	Usage   model.Usage `json:"model_usage"`
}

// UsageReport is the body of session.usage.
type UsageReport struct {
	Usage  Totals  `json:"usage"`
	Budget *Budget `json:"budget"`
}

// Totals are what a session or a thread has used so far.
type Totals struct {
	InputTokens          int64         `json:"input_tokens"`
	OutputTokens         int64         `json:"output_tokens"`
	CacheReadInputTokens int64         `json:"cache_read_input_tokens"`
	CacheCreation        CacheCreation `json:"cache_creation"`
	ActiveSeconds        float64       `json:"active_seconds"`
	ServerToolUse        ServerToolUse `json:"server_tool_use"`
	ListCost             *Money        `json:"list_cost,omitempty"` // nil if a model has no price
}

// CacheCreation counts the tokens written to a model's cache.
type CacheCreation struct {
	FiveMinutes int64 `json:"ephemeral_5m_input_tokens"`
	OneHour     int64 `json:"ephemeral_1h_input_tokens"`
}

// ServerToolUse counts the calls of the web tools that were not denied by policy.
type ServerToolUse struct {
	Searches int `json:"web_search_requests"`
	Fetches  int `json:"web_fetch_requests"`
}

// A Budget caps what a session may cost.
type Budget struct {
	Type        string `json:"type" is:"required,oneof=limit"`
	MaxListCost Money  `json:"max_list_cost" is:"required"`
}

// Money is an amount in whole cents.
type Money struct {
	Currency string `json:"currency" is:"required,oneof=USD"`
	Amount   string `json:"amount" is:"required"`
}

const nanoPerCent = 10_000_000

// Nano returns the amount in billionths of a dollar.
func (m Money) Nano() int64 {
	cents, _ := strconv.ParseInt(m.Amount, 10, 64)
	return cents * nanoPerCent
}

// MoneyOf rounds billionths of a dollar to the nearest cent.
func MoneyOf(nano int64) Money {
	return Money{Currency: "USD", Amount: strconv.FormatInt((nano+nanoPerCent/2)/nanoPerCent, 10)}
}
