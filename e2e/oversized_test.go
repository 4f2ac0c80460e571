//go:build linux

package e2e

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/standin"
)

func imageBlock(t *testing.T, width int) obj {
	var file bytes.Buffer
	must(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 10))))
	return obj{"type": "image", "source": obj{"type": "base64", "media_type": "image/png", "data": base64.StdEncoding.EncodeToString(file.Bytes())}}
}

func TestLargeImagesFromAToolNeverReachTheModelAsTheyAre(t *testing.T) {
	t.Parallel()
	r := start(t, calls("camera", obj{}), calls("camera", obj{}))
	s := r.session(toolset(), customTool("camera"))
	s.send(message("look"))
	small := make([]obj, 20)
	for i := range small {
		small[i] = imageBlock(t, 10)
	}
	for _, content := range [][]obj{{imageBlock(t, 9000), imageBlock(t, 2400)}, small} {
		s.send(obj{"type": "user.custom_tool_result", "custom_tool_use_id": s.untilAsked()[0], "content": content})
	}
	s.untilIdle("end_turn")
	equal(t, "the images that the model got", bytes.Count(r.lastRequest().Body, []byte(`"type":"image"`)), 22)
	s.stillWorks()
}

func TestInputThatTheModelServiceRefusesDoesNotRuinTheSession(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	narrow := standin.New(standin.Config{Window: 20_000}) // the rig's own may refuse nothing
	service := httptest.NewServer(narrow)
	t.Cleanup(service.Close)
	r.env["WAKEFUL_ANTHROPIC_BASE_URL"] = service.URL
	s := r.serve().session()

	s.send(message(strings.Repeat("word ", 100_000)))
	contains(t, s.untilIdle("retries_exhausted").of("session.error").last().Raw, "left out from now on")
	s.stillWorks()

	locked := base64.StdEncoding.EncodeToString([]byte("%PDF-1.7\ntrailer <</Encrypt 1 0 R>>\n%%EOF\n"))
	s.send(obj{"type": "user.message", "content": []obj{
		{"type": "document", "source": obj{"type": "base64", "media_type": "application/pdf", "data": locked}},
	}})
	equal(t, "the errors", s.untilIdle("end_turn").of("session.error").each("error.type"), []string{"media_rejected_error"})
	s.stillWorks()
	equal(t, "the requests refused", len(narrow.Refusals()), 2)
}

func TestAPageOfLargeObjectsEndsEarly(t *testing.T) {
	t.Parallel()
	r := start(t)
	tool := customTool("large")
	tool["input_schema"] = obj{"type": "object", "description": strings.Repeat("x", store.MaxPageBytes*9/16)}
	ask := func(route, body string) gjson.Result { // too large to check against the spec
		res, reply := r.visit(route, body, "X-Api-Key", r.key)
		equal(t, "the status", res.StatusCode, 200)
		return gjson.Parse(reply)
	}
	for range 3 {
		ask("POST /v1/agents", encode(obj{"name": "large", "model": claude, "tools": []obj{tool}}))
	}
	first := ask("GET /v1/agents", "")
	equal(t, "the first page", first.Get("data.#").Int(), 2)
	equal(t, "the second page", ask("GET /v1/agents?page="+first.Get("next_page").Str, "").Get("data.#").Int(), 1)
}
