package openai

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// signaturePrefix lets other adapters tell that thinking is not theirs.
const signaturePrefix = "openai:"

// A signatureData is what a thinking block's signature holds: the API and model that wrote the block,
// and what the server wants back with it.
type signatureData struct {
	API   string `json:"api"`
	Model string `json:"model"`

	Field   string                  `json:"field,omitempty"`   // where the text came, if it is to go back there
	Details []json.RawMessage       `json:"details,omitempty"` // Chat: reasoning_details
	Extras  map[int]json.RawMessage `json:"extras,omitempty"`  // Chat: extra_content, by the call's number
	IDs     map[string]string       `json:"ids,omitempty"`     // the server's ids of calls, by ours: see [callIDs]

	ID        string `json:"id,omitempty"`        // Responses
	Encrypted string `json:"encrypted,omitempty"` // Responses
}

func (s signatureData) signature() (string, error) {
	data, err := marshal(s)
	return signaturePrefix + string(data), err
}

// unbound reports whether the reasoning outlasts a change to earlier messages. Claude's
// reasoning does not, whichever gateway it comes through.
func (s signatureData) unbound() bool {
	signedByClaude := func(detail json.RawMessage) bool {
		return strings.HasPrefix(gjson.GetBytes(detail, "format").Str, "anthropic")
	}
	return !strings.Contains(strings.ToLower(s.Model), "claude") && !slices.ContainsFunc(s.Details, signedByClaude)
}

func parseSignature(signature string) (s signatureData, ok bool) {
	data, ok := strings.CutPrefix(signature, signaturePrefix)
	ok = ok && json.Unmarshal([]byte(data), &s) == nil
	return s, ok
}
