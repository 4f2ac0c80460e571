package standin

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	bedrockPath = regexp.MustCompile(`^/model/(?:[a-z]+\.)?(?:anthropic\.)?(.+?)(?:-v1(?::0)?)?/invoke-with-response-stream$`)
	sigV4       = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)$`)
)

const maxBedrockBytes = 20_000_000

// Bedrock stands in for Amazon Bedrock's InvokeModelWithResponseStream.
type Bedrock struct {
	Messages http.Handler // answers as the Messages API, such as a [Server]

	// A request has APIKey, which is passed on to Messages, or else a signature.
	APIKey                              string
	Region, KeyID, Secret, SessionToken string

	// Exception is what an error within a stream becomes. By default it is passed
	// on as an event.
	Exception string
}

func (b *Bedrock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := readBody(r)
	path := bedrockPath.FindStringSubmatch(r.URL.Path)
	switch {
	case !b.authorized(r, body):
		// Like the real service, it quotes a session's token.
		sent := cmp.Or(r.Header.Get("X-Amz-Security-Token"), r.Header.Get("Authorization"))
		writeJSON(w, http.StatusForbidden, object{"Message": "Authentication failed for " + sent})
	case path == nil || r.Method != http.MethodPost:
		writeJSON(w, http.StatusNotFound, object{"message": "UnknownOperationException"})
	case gjson.GetBytes(body, "stream").Exists():
		writeJSON(w, http.StatusBadRequest, object{"message": "stream: Extra inputs are not permitted"})
	case len(body) > maxBedrockBytes:
		writeJSON(w, http.StatusBadRequest, object{"message": "Input is too long."})
	case strings.Contains(path[1], "-4-5") && gjson.GetBytes(body, "tools.0.eager_input_streaming").Exists():
		writeJSON(w, http.StatusBadRequest, object{"message": "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"})
	default:
		inner, err := unwrap(r, body, cmp.Or(b.APIKey, b.KeyID), path[1])
		out := &bedrockWriter{ResponseWriter: w, exception: b.Exception}
		if refusal, ok := errors.AsType[*Error](err); ok {
			refusal.write(out)
			return
		}
		b.Messages.ServeHTTP(out, inner)
	}
}

func (b *Bedrock) authorized(r *http.Request, body []byte) bool {
	if b.APIKey != "" {
		return r.Header.Get("Authorization") == "Bearer "+b.APIKey
	}
	m, at := sigV4.FindStringSubmatch(r.Header.Get("Authorization")), r.Header.Get("X-Amz-Date")
	if m == nil || len(at) < 8 || m[1] != b.KeyID || r.Header.Get("X-Amz-Security-Token") != b.SessionToken {
		return false
	}
	var headers strings.Builder
	for name := range strings.SplitSeq(m[3], ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		fmt.Fprintf(&headers, "%s:%s\n", name, value)
	}
	path := strings.NewReplacer("%", "%25", ":", "%3A").Replace(r.URL.EscapedPath()) // it is escaped twice
	canonical := fmt.Sprintf("POST\n%s\n\n%s\n%s\n%x", path, &headers, m[3], sha256.Sum256(body))
	scope := []string{at[:8], b.Region, "bedrock", "aws4_request"}
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", at, strings.Join(scope, "/"), sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + b.Secret)
	for _, part := range append(scope, signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return m[4] == fmt.Sprintf("%x", key)
}

// A bedrockWriter turns the Messages API's errors and events into Bedrock's.
type bedrockWriter struct {
	http.ResponseWriter
	exception string
	status    int
	pending   []byte // the start of a line
}

func (w *bedrockWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *bedrockWriter) WriteHeader(status int) {
	w.status = status
	if status == http.StatusOK {
		w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *bedrockWriter) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	}
	if w.status != http.StatusOK {
		return len(p), json.NewEncoder(w.ResponseWriter).Encode(messageOf(p))
	}
	var frames []byte
	w.pending = append(w.pending, p...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole {
			_, err := w.ResponseWriter.Write(frames)
			return len(p), err
		}
		w.pending = rest
		switch data, ok := bytes.CutPrefix(line, []byte("data: ")); {
		case !ok:
		case w.exception != "" && gjson.GetBytes(data, "type").Str == "error":
			frames = append(frames, frame("exception", w.exception, messageOf(data))...)
		default:
			frames = append(frames, frame("event", "chunk", object{"bytes": data})...)
		}
	}
}

func messageOf(failure []byte) object {
	return object{"message": gjson.GetBytes(failure, "error.message").Str}
}

// frame encodes a message of an AWS event stream.
func frame(kind, name string, payload object) []byte {
	const stringValue, overhead = 7, 16
	var headers []byte
	for _, h := range [][2]string{{":message-type", kind}, {":" + kind + "-type", name}} {
		headers = append(append(append(headers, byte(len(h[0]))), h[0]...), stringValue)
		headers = append(binary.BigEndian.AppendUint16(headers, uint16(len(h[1]))), h[1]...)
	}
	data, _ := json.Marshal(payload)
	b := binary.BigEndian.AppendUint32(nil, uint32(overhead+len(headers)+len(data)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(headers)))
	b = append(append(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), headers...), data...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}
