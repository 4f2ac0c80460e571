package standin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/tidwall/gjson"
)

// unwrap turns a request to a cloud into one for the Messages API, where the
// model is in the body and the version in a header.
func unwrap(r *http.Request, body []byte, key, modelID string) (*http.Request, error) {
	var f map[string]json.RawMessage
	switch err := json.Unmarshal(body, &f); {
	case err != nil:
		return nil, invalid("body", "not a JSON object")
	case r.Header.Get("X-Api-Key") != "":
		return nil, invalid("x-api-key", "a cloud must not be sent an Anthropic key")
	case f["anthropic_version"] == nil:
		return nil, invalid("anthropic_version", "field required")
	case f["model"] != nil || f["inference_geo"] != nil:
		return nil, invalid("body", "model and inference_geo are not permitted")
	}
	if err := checkCloudImages(gjson.ParseBytes(f["messages"])); err != nil {
		return nil, err
	}
	version := gjson.ParseBytes(f["anthropic_version"]).Str
	delete(f, "anthropic_version")
	f["model"], _ = json.Marshal(modelID)
	f["stream"] = json.RawMessage("true")
	body, _ = json.Marshal(f) // it has just been read

	inner := r.Clone(r.Context())
	inner.URL.Path = "/v1/messages"
	inner.URL.RawPath = ""
	inner.Header.Del("Authorization")
	inner.Header.Set("X-Api-Key", key)
	inner.Header.Set("Anthropic-Version", version)
	inner.Body = io.NopCloser(bytes.NewReader(body))
	inner.ContentLength = int64(len(body))
	return inner, nil
}

// checkCloudImages applies the limit that both clouds have on an image in base64.
func checkCloudImages(messages gjson.Result) error {
	const limit = 5 << 20
	for i, m := range messages.Array() {
		for j, block := range m.Get("content").Array() {
			for _, b := range append(block.Get("content").Array(), block) {
				if size := len(b.Get("source.data").Str); size > limit && b.Get("type").Str == "image" {
					return invalid(fmt.Sprintf("messages.%d.content.%d", i, j), "image exceeds 5 MB maximum: %d bytes > %d bytes", size, limit)
				}
			}
		}
	}
	return nil
}

func readBody(r *http.Request) []byte {
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1)) // a part fails the checks that follow
	return body
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}
