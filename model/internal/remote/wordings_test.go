package remote

import "testing"

func TestOverflowsNameTheirWindows(t *testing.T) {
	for message, want := range map[string]int{
		"prompt is too long: 9000 tokens > 8000 maximum":                                                     8000,
		"input length and `max_tokens` exceed context limit: 7000 + 2000 > 8000":                             6000,
		"This model's maximum context length is 8000 tokens. However, you requested 0 output tokens":         8000,
		"Input tokens exceed the configured limit of 8,000 tokens. Your messages resulted in 9000 tokens.":   8000,
		"Input length (9000) exceeds model's maximum context length (8000).":                                 8000,
		"You passed 9000 input tokens. However, the model's context length is only 8000 tokens":              8000,
		"The decoder prompt (length 9000) is longer than the maximum model length of 8000.":                  8000,
		"Input prompt (9000 tokens) is too long and exceeds limit of 8000":                                   8000,
		"request (9000 tokens) exceeds the available context size (8000 tokens), try increasing it":          8000,
		"The input token count (9000) exceeds the maximum number of tokens allowed (8000).":                  8000,
		"This model's maximum prompt length is 8000 but the request contains 9000 tokens.":                   8000,
		"The input (9000 tokens) is longer than the model's context length (8000 tokens).":                   8000,
		"Input length 9000 exceeds the maximum allowed input length of 8000 tokens.":                         8000,
		"Prompt contains 9000 tokens, too large for model with 8000 maximum context length":                  8000,
		"Invalid request: Your request exceeded model token limit: 8000 (requested: 9000)":                   8000,
		"prompt token count of 9000 exceeds the limit of 8000":                                               8000,
		"Range of input length should be [1, 8000]":                                                          8000,
		"`inputs` tokens + `max_new_tokens` must be <= 8000. Given: 9000 `inputs` tokens":                    8000,
		"Please reduce the length of the messages or completion. Current length is 9000 while limit is 8000": 8000,
		"The number of tokens to keep is greater than the context length (n_keep: 9000 >= n_ctx: 8000).":     8000,
		"invalid params, context window exceeds limit (2013)":                                                0,
		"Input is too long for requested model.":                                                             0,
		"the prompt is longer than the context length currently available to the model; shorten the prompt":  0,
		"This model's maximum context length is 99999999999999999999 tokens.":                                0,
	} {
		if got := NamedWindow(message); got != want || !Overflow.MatchString(message) {
			t.Errorf("%s: got %d, and an overflow: %t", message, got, Overflow.MatchString(message))
		}
	}
}
