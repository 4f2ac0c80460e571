package bedrock

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/sjson"

	"github.com/wakeful/wakeful/model/internal/claude"
)

// rewrite adapts a request to InvokeModelWithResponseStream, which takes no "stream" field,
// and takes the names of betas in the body.
func rewrite(header http.Header, body []byte) ([]byte, error) {
	body, err := sjson.DeleteBytes(body, "stream")
	betas := strings.Fields(strings.ReplaceAll(header.Get("Anthropic-Beta"), ",", " "))
	header.Del("Anthropic-Beta")
	if err != nil || len(betas) == 0 {
		return body, err
	}
	return sjson.SetBytes(body, "anthropic_beta", betas)
}

// events reads the Messages API's events out of the frames of an AWS event stream.
func events(res *http.Response) claude.Events {
	if !strings.HasPrefix(strings.ToLower(res.Header.Get("Content-Type")), "application/vnd.amazon.eventstream") {
		return claude.ServerSentEvents(res) // from a gateway
	}
	return func(yield func([]byte, error) bool) {
		frames := eventstream.NewDecoder()
		for {
			frame, err := frames.Decode(res.Body, nil)
			if errors.Is(err, io.EOF) {
				return
			}
			var event []byte
			if err == nil {
				event, err = eventIn(frame)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// eventIn returns the event that a frame holds, if any. It turns Bedrock's own
// failures into the Messages API's error event.
func eventIn(frame eventstream.Message) ([]byte, error) {
	header := func(name string) string {
		if value := frame.Headers.Get(name); value != nil {
			return value.String()
		}
		return ""
	}
	var payload struct {
		Bytes   []byte
		Message string
	}
	switch kind := header(":message-type"); {
	case kind == "event" && header(":event-type") == "chunk":
		err := json.Unmarshal(frame.Payload, &payload)
		return payload.Bytes, err
	case kind == "exception":
		_ = json.Unmarshal(frame.Payload, &payload) // the type is enough to go on
		return errorEvent(header(":exception-type"), payload.Message)
	case kind == "error":
		return errorEvent(header(":error-code"), header(":error-message"))
	default:
		return nil, nil
	}
}

func errorEvent(kind, message string) ([]byte, error) {
	return json.Marshal(map[string]any{"type": "error", "error": map[string]string{"type": kind, "message": cmp.Or(message, kind)}})
}
