package openai

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
	"github.com/wakeful/wakeful/model/internal/toolschema"
)

const (
	maxToolName    = 64
	maxDescription = 1024 // characters, where a server has refused more
)

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// A prompt is a request in the terms that both APIs have.
type prompt struct {
	*model.Request
	api   string
	turns []turn
	ids   callIDs

	hasMedia   bool
	pdfs, gifs [][]int // where they are, as in [model.Error.Paths]

	// sources holds the paths of the blocks behind each message or item of the body that was
	// encoded last, since a server's errors refer to those by index.
	sources [][][]int
}

// A turn is a message. An assistant's turn has output, and other turns have results and parts.
type turn struct {
	role    model.Role
	output  []assistantBlock
	results []result
	parts   []part
}

// An assistantBlock is text, a call, or thinking that can be sent back to this model.
type assistantBlock struct {
	model.Block
	signatureData signatureData

	// reasoningBytes is how much of the start of Text is reasoning, which goes back
	// in the text because it came there.
	reasoningBytes int
}

type result struct {
	callID string
	path   []int
	parts  []part
}

// A part is text, or else an image or a PDF in a data URL.
type part struct {
	text, image, pdf string
	path             []int // of its block; nil for the adapter's own words
}

// pathsOf returns the paths of the blocks behind parts.
func pathsOf(parts []part) (paths [][]int) {
	for _, p := range parts {
		if p.path != nil {
			paths = append(paths, p.path)
		}
	}
	return paths
}

func newPrompt(req *model.Request, api string) *prompt {
	return &prompt{Request: req, api: api, ids: newCallIDs()}
}

func translate(req *model.Request, api string) (*prompt, error) {
	p := newPrompt(req, api)
	for i, m := range req.Messages {
		blocks, err := m.Blocks()
		if err != nil {
			return nil, unencodable(err)
		}
		t := turn{role: m.Role}
		for j, b := range blocks {
			switch {
			case m.Role == model.Assistant:
				t.output = p.appendOutput(t.output, b)
			case b.Type == model.ToolResult:
				t.results = append(t.results, p.result(b, i, j))
			default:
				t.parts = append(t.parts, p.parts(b, i, j)...)
			}
		}
		// Reasoning that nothing follows is refused.
		for len(t.output) > 0 && t.output[len(t.output)-1].Type == model.Thinking {
			t.output = t.output[:len(t.output)-1]
		}
		p.ids.addReply(t.output)
		if len(t.output)+len(t.results)+len(t.parts) > 0 {
			p.turns = append(p.turns, t)
		}
	}
	return p, nil
}

func (p *prompt) appendOutput(output []assistantBlock, b model.Block) []assistantBlock {
	switch last := len(output) - 1; {
	case b.Type == model.Thinking:
		if s, ok := parseSignature(b.Signature); ok && s.Model == p.Model && s.API == p.api && b.Thinking != nil {
			return append(output, assistantBlock{Block: b, signatureData: s})
		}
		if text, ok := remote.InlineReasoning(b, p.Model); ok {
			return append(output, assistantBlock{Block: model.TextBlock(text), reasoningBytes: len(text)})
		}
	case b.Type == model.Text && last >= 0 && output[last].Type == model.Text:
		output[last].Text += b.Text // citations cut one text into many blocks
	case b.Type == model.Text, b.Type == model.ToolUse:
		return append(output, assistantBlock{Block: b})
	}
	return output
}

func (p *prompt) result(b model.Block, i, j int) result {
	r := result{callID: b.ToolUseID, path: []int{i, j}}
	if b.IsError { // neither API has a flag for it
		r.parts = []part{{text: "The call failed."}}
	}
	for k, inner := range b.Content {
		r.parts = append(r.parts, p.parts(inner, i, j, k)...)
	}
	return r
}

// parts translates the content at path.
func (p *prompt) parts(b model.Block, path ...int) []part {
	source := cmp.Or(b.Source, &model.Source{})
	switch {
	case b.Type == model.Text && b.Text != "":
		return []part{{text: b.Text, path: path}}
	case b.Type == model.Image:
		p.hasMedia = true
		if source.MediaType == "image/gif" {
			p.gifs = append(p.gifs, path)
		}
		return []part{{image: dataURL(source), path: path}}
	case b.Type == model.Document && source.Type == "base64":
		p.hasMedia = true
		p.pdfs = append(p.pdfs, path)
		return []part{{text: lines("Document: "+cmp.Or(b.Title, "a PDF"), b.Context)}, {pdf: dataURL(source), path: path}}
	case b.Type == model.Document:
		return []part{{text: lines("<document>", b.Title, b.Context, source.Data, "</document>"), path: path}}
	case b.Type == model.SearchResult:
		all := []string{"<search_result>", b.Title, source.URL}
		for _, inner := range b.Content {
			all = append(all, inner.Text)
		}
		return []part{{text: lines(append(all, "</search_result>")...), path: path}}
	}
	return nil
}

func dataURL(s *model.Source) string { return "data:" + s.MediaType + ";base64," + s.Data }

// lines joins the texts that are not empty.
func lines(texts ...string) string {
	var b strings.Builder
	for _, text := range texts {
		if text != "" && b.Len() > 0 {
			b.WriteByte('\n')
		}
		b.WriteString(text)
	}
	return b.String()
}

// split joins the text among parts, and returns the media apart.
func split(parts []part) (text string, media []part) {
	var texts []string
	for _, p := range parts {
		if p.text != "" {
			texts = append(texts, p.text)
		} else {
			media = append(media, p)
		}
	}
	return strings.Join(texts, "\n\n"), media
}

func (u assistantBlock) arguments() string { return cmp.Or(string(u.Input), "{}") }

// toolName returns a name that the APIs allow, and the same one each time.
func toolName(name string) string { return shorten(name, maxToolName) }

func shorten(name string, limit int) string {
	if name != "" && len(name) <= limit && !notInNames.MatchString(name) {
		return name
	}
	suffix := "_" + digest(name)[:12]
	name = notInNames.ReplaceAllString(name, "_")
	return name[:min(len(name), limit-len(suffix))] + suffix
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// A function is a tool as both APIs declare it.
type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}

func declare(tools []model.Tool, d dialect) (functions []function) {
	for _, t := range toolschema.Adapt(tools, d.schemas) {
		if d.briefTools {
			t.Description = fmt.Sprintf("%.*s", maxDescription, t.Description)
		}
		functions = append(functions, function{toolName(t.Name), t.Description, withProperties(t.InputSchema)})
	}
	return functions
}

// withProperties gives a schema the "properties" that OpenAI insists on.
func withProperties(schema json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(schema, &fields) != nil || len(fields) == 0 {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	if fields["properties"] != nil {
		return schema
	}
	return append([]byte(`{"properties":{},`), bytes.TrimSpace(schema)[1:]...)
}

func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return nil, unencodable(err)
	}
	return bytes.TrimSpace(b.Bytes()), nil
}

func unencodable(err error) error {
	return remote.Failure(model.Rejected, "cannot encode the model request: %v", err)
}
