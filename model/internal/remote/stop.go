package remote

import (
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/model"
)

// stopReasons holds the reasons that services give for a reply's end, in lower case. Gateways
// pass on the reasons of the service behind them, so one table serves every API.
var stopReasons = map[string]model.StopReason{
	"stop":          model.EndTurn,
	"end_turn":      model.EndTurn,
	"stop_sequence": model.EndTurn,
	"eos":           model.EndTurn, // Together
	"eos_token":     model.EndTurn, // TGI, watsonx
	"complete":      model.EndTurn, // Cohere
	"completed":     model.EndTurn,
	"finished":      model.EndTurn,
	"end":           model.EndTurn, // some gateways
	"normal":        model.EndTurn, // Baidu

	"tool_use":      model.CallTools,
	"tool_calls":    model.CallTools,
	"tool_call":     model.CallTools,
	"function_call": model.CallTools,

	"length":                        model.CutShort,
	"max_tokens":                    model.CutShort,
	"max_output_tokens":             model.CutShort,
	"model_length":                  model.CutShort, // Mistral
	"model_context_window_exceeded": model.CutShort,

	"pause_turn": model.Paused,

	"refusal":              model.Refused,
	"content_filter":       model.Refused,
	"content_filtered":     model.Refused, // Bedrock
	"guardrail_intervened": model.Refused,
	"sensitive":            model.Refused, // Z.ai
	"safety":               model.Refused, // Gemini, like the rest
	"recitation":           model.Refused,
	"blocklist":            model.Refused,
	"prohibited_content":   model.Refused,
	"spii":                 model.Refused,
}

// serviceFaults holds the reasons that blame the service, and not the model.
var serviceFaults = map[string]bool{
	"error":                        true,
	"abort":                        true, // vLLM
	"insufficient_system_resource": true, // DeepSeek
	"network_error":                true, // Z.ai
	"server_timeout":               true,
}

// ReadStopReason translates a service's reason for ending a reply. An unknown reason is
// [model.Malformed], with the problem to report. It fails if the reason says that the service
// gave up.
func ReadStopReason(reason string) (stop model.StopReason, problem string, err error) {
	// Gemini adds a detail, as in "content_filter: RECITATION".
	name, _, _ := strings.Cut(strings.ToLower(reason), ":")
	if serviceFaults[name] {
		return "", "", Failure(model.Unavailable, "the model service gave up on the reply (%s)", name)
	}
	if known, ok := stopReasons[name]; ok {
		return known, "", nil
	}
	return model.Malformed, fmt.Sprintf("the model service ended the reply with the reason %.100q, which does not mean that it is whole", reason), nil
}
