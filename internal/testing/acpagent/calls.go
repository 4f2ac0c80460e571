package main

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

var bashTool = model.Tool{
	Name:        "bash",
	Description: "Runs a command.",
	InputSchema: []byte(`{"type":"object","properties":{"command":{"type":"string"}}}`),
}

// call reports a call, runs it if the client allows that, and reports its end.
func (a *agent) call(ctx context.Context, use model.Block) model.Block {
	id := acp.ToolCallId(use.ID)
	title, kind, run := "mcp__wakeful__"+use.Name, acp.ToolKindOther, a.callServer
	if use.Name == bashTool.Name {
		title = gjson.GetBytes(use.Input, "command").Str
		kind = acp.ToolKindExecute
		run = runCommand
	}
	a.update(ctx, acp.StartToolCall(id, title, acp.WithStartKind(kind), acp.WithStartStatus(acp.ToolCallStatusPending), acp.WithStartRawInput(use.Input)))

	var output string
	err := a.ask(ctx, id)
	if err == nil {
		output, err = run(ctx, use)
	}
	status := acp.ToolCallStatusCompleted
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil {
		status = acp.ToolCallStatusFailed
		output += err.Error()
	}
	output = cmp.Or(output, "(no output)")
	a.update(ctx, acp.UpdateToolCall(id, acp.WithUpdateStatus(status), acp.WithUpdateContent([]acp.ToolCallContent{acp.ToolContent(acp.TextBlock(output))})))
	return model.Block{Type: model.ToolResult, ToolUseID: use.ID, Content: []model.Block{model.TextBlock(output)}, IsError: err != nil}
}

func (a *agent) ask(ctx context.Context, id acp.ToolCallId) error {
	answer, err := a.conn.RequestPermission(ctx, acp.RequestPermissionRequest{
		SessionId: a.id,
		ToolCall:  acp.ToolCallUpdate{ToolCallId: id},
		Options: []acp.PermissionOption{
			{Kind: acp.PermissionOptionKindAllowAlways, Name: "Always", OptionId: "always"},
			{Kind: acp.PermissionOptionKindAllowOnce, Name: "Yes", OptionId: "yes"},
			{Kind: acp.PermissionOptionKindRejectOnce, Name: "No", OptionId: "no"},
		},
	})
	switch {
	case err != nil:
		return err
	case answer.Outcome.Selected == nil:
		return errors.New("interrupted")
	case answer.Outcome.Selected.OptionId != "yes":
		return errors.New("not allowed")
	}
	return nil
}

func runCommand(ctx context.Context, use model.Block) (string, error) {
	cmd := exec.CommandContext(ctx, "bash", "-c", gjson.GetBytes(use.Input, "command").Str)
	cmd.WaitDelay = time.Second // its children may hold its output open
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (a *agent) callServer(ctx context.Context, use model.Block) (output string, err error) {
	result, err := a.server.CallTool(ctx, &mcp.CallToolParams{Name: use.Name, Arguments: use.Input})
	if err != nil {
		return "", err
	}
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			output += text.Text
		}
	}
	if result.IsError {
		return "", errors.New(output)
	}
	return output, nil
}
