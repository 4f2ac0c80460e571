// Command acpagent is a small coding agent for tests, which speaks the Agent Client Protocol
// through that protocol's Go SDK. It needs no Node, and it never retries, so a test sees any
// disturbance that a real program would hide.
//
// It asks before each command, and keeps its conversation in its home folder. Given the
// argument "deaf", it ignores session/cancel.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
)

type agent struct {
	acp.Agent // nil, for the methods that Wakeful does not call

	conn     *acp.AgentSideConnection
	provider model.Provider
	server   *mcp.ClientSession

	id      acp.SessionId
	request model.Request
}

func main() {
	a := &agent{provider: anthropic.New(anthropic.Config{BaseURL: os.Getenv("ANTHROPIC_BASE_URL"), APIKey: os.Getenv("ANTHROPIC_API_KEY")})}
	a.request = model.Request{Model: "a-model-of-its-own-choice", System: "You are acpagent.", Tools: []model.Tool{bashTool}}
	a.conn = acp.NewAgentSideConnection(a, os.Stdout, os.Stdin)
	<-a.conn.Done()
}

func (a *agent) Initialize(context.Context, acp.InitializeRequest) (acp.InitializeResponse, error) {
	can := acp.AgentCapabilities{LoadSession: true, McpCapabilities: acp.McpCapabilities{Http: true}, PromptCapabilities: acp.PromptCapabilities{Image: true}}
	return acp.InitializeResponse{ProtocolVersion: acp.ProtocolVersionNumber, AgentCapabilities: can}, nil
}

func (a *agent) NewSession(ctx context.Context, r acp.NewSessionRequest) (acp.NewSessionResponse, error) {
	a.id = acp.SessionId(rand.Text())
	return acp.NewSessionResponse{SessionId: a.id}, a.connect(ctx, r.McpServers)
}

var _ acp.AgentLoader = (*agent)(nil)

// LoadSession repeats the conversation to the client, as the protocol asks.
func (a *agent) LoadSession(ctx context.Context, r acp.LoadSessionRequest) (acp.LoadSessionResponse, error) {
	a.id = r.SessionId
	saved, err := os.ReadFile(a.stateFile())
	if err == nil {
		err = json.Unmarshal(saved, &a.request.Messages)
	}
	if err != nil {
		return acp.LoadSessionResponse{}, err
	}
	for _, m := range a.request.Messages {
		if m.Role == model.Assistant {
			blocks, _ := m.Blocks() // add has encoded them
			a.show(ctx, blocks)
		}
	}
	return acp.LoadSessionResponse{}, a.connect(ctx, r.McpServers)
}

// Cancel has nothing to do, since the SDK ends the prompt's context.
func (a *agent) Cancel(context.Context, acp.CancelNotification) error { return nil }

func (a *agent) Prompt(ctx context.Context, r acp.PromptRequest) (acp.PromptResponse, error) {
	if slices.Contains(os.Args, "deaf") {
		ctx = context.WithoutCancel(ctx)
	}
	var input []model.Block
	for _, block := range r.Prompt {
		if block.Image != nil {
			input = append(input, model.Block{Type: model.Image, Source: &model.Source{Type: "base64", MediaType: block.Image.MimeType, Data: block.Image.Data}})
		} else {
			input = append(input, model.TextBlock(block.Text.Text))
		}
	}
	err := a.work(ctx, input)
	if errors.Is(ctx.Err(), context.Canceled) {
		return acp.PromptResponse{StopReason: acp.StopReasonCancelled}, nil
	}
	return acp.PromptResponse{StopReason: acp.StopReasonEndTurn}, err
}

// work asks the model and runs its calls, until it makes none.
func (a *agent) work(ctx context.Context, input []model.Block) error {
	a.add(model.User, input)
	for {
		if err := a.save(); err != nil {
			return err
		}
		reply, err := a.provider.Generate(ctx, &a.request, func(model.Delta) {})
		if err != nil {
			return err
		}
		a.show(ctx, reply.Content)
		var results []model.Block
		for _, block := range reply.Content {
			if block.Type == model.ToolUse {
				results = append(results, a.call(ctx, block))
			}
		}
		a.add(model.Assistant, reply.Content)
		if len(results) == 0 {
			return a.save()
		}
		a.add(model.User, results)
	}
}

func (a *agent) add(role model.Role, blocks []model.Block) {
	m := model.Message{Role: role}
	for _, block := range blocks {
		encoded, _ := json.Marshal(block) // it was decoded from JSON
		m.Content = append(m.Content, encoded)
	}
	a.request.Messages = append(a.request.Messages, m)
}

// show sends a text in two chunks, so that the client has to join them.
func (a *agent) show(ctx context.Context, blocks []model.Block) {
	for _, block := range blocks {
		switch text := []rune(block.Text); block.Type {
		case model.Thinking:
			a.update(ctx, acp.UpdateAgentThoughtText(*block.Thinking))
		case model.Text:
			a.update(ctx, acp.UpdateAgentMessageText(string(text[:len(text)/2])))
			a.update(ctx, acp.UpdateAgentMessageText(string(text[len(text)/2:])))
		}
	}
}

func (a *agent) update(ctx context.Context, update acp.SessionUpdate) {
	_ = a.conn.SessionUpdate(context.WithoutCancel(ctx), acp.SessionNotification{SessionId: a.id, Update: update}) // a test misses the event
}

func (a *agent) stateFile() string {
	return filepath.Join(os.Getenv("HOME"), ".acpagent-"+string(a.id))
}

// save replaces the file whole, since a checkpoint may read it at any moment.
func (a *agent) save() error {
	encoded, err := json.Marshal(a.request.Messages)
	draft := a.stateFile() + ".new"
	return errors.Join(err, os.WriteFile(draft, encoded, 0o600), os.Rename(draft, a.stateFile()))
}

// connect adds the tools of the client's MCP server.
func (a *agent) connect(ctx context.Context, servers []acp.McpServer) (err error) {
	if len(servers) == 0 {
		return nil
	}
	server := servers[0].Http
	transport := &mcp.StreamableClientTransport{Endpoint: server.Url, HTTPClient: &http.Client{Transport: withHeader(server.Headers[0])}}
	a.server, err = mcp.NewClient(&mcp.Implementation{Name: "acpagent"}, nil).Connect(context.WithoutCancel(ctx), transport, nil)
	if err != nil {
		return err
	}
	for tool, err := range a.server.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		schema, _ := json.Marshal(tool.InputSchema) // it was decoded from JSON
		a.request.Tools = append(a.request.Tools, model.Tool{Name: tool.Name, Description: tool.Description, InputSchema: schema})
	}
	return nil
}

type withHeader acp.HttpHeader

func (h withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(h.Name, h.Value)
	return http.DefaultTransport.RoundTrip(r)
}
