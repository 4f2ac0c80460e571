package wire

import (
	"cmp"
	"time"

	"github.com/wakeful/wakeful/model"
)

// A Model is a model that the server can run. Fields that the server does not know are null.
type Model struct {
	Type           string    `json:"type"`
	ID             string    `json:"id"`
	DisplayName    string    `json:"display_name"`
	CreatedAt      Time      `json:"created_at"`
	Lifecycle      string    `json:"lifecycle"`
	MaxInputTokens *int      `json:"max_input_tokens"`
	MaxTokens      *int      `json:"max_tokens"`
	Line           *string   `json:"line"`
	DeprecatedAt   *Time     `json:"deprecated_at"`
	RetiresAt      *Time     `json:"retires_at"`
	Capabilities   *struct{} `json:"capabilities"`
	Fallbacks      *None     `json:"allowed_fallback_models,omitempty"` // in the beta form only
}

// ModelOf returns a model as the API shows it.
func ModelOf(info model.Info, beta bool) Model {
	m := Model{
		Type: "model", ID: info.ID, DisplayName: cmp.Or(info.DisplayName, info.ID), Lifecycle: "active",
		CreatedAt:      Time{time.Unix(0, 0)}, // the API's way to say unknown
		MaxInputTokens: known(info.MaxInputTokens), MaxTokens: known(info.MaxOutputTokens),
	}
	if beta {
		m.Fallbacks = &None{}
	}
	return m
}

func known(n int) *int {
	if n == 0 {
		return nil
	}
	return &n
}

// A ModelPage is part of the list of models.
type ModelPage struct {
	Data    []Model `json:"data"`
	FirstID *string `json:"first_id"`
	LastID  *string `json:"last_id"`
	HasMore bool    `json:"has_more"`
}
