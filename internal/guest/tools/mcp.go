package tools

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/guest/stdiomcp"
	"github.com/wakeful/wakeful/sandbox"
)

// maxKeptOutputBytes bounds the outputs that wait to be read. Only many callers reach it.
const maxKeptOutputBytes = 64 << 20

// mcpTool serves [stdiomcp.Tool].
type mcpTool struct {
	servers *stdiomcp.Servers

	mu      sync.Mutex
	outputs []mcpOutput // each caller's last, the oldest first
}

// An mcpOutput is kept after it has been read, since its reader may die before it is logged.
type mcpOutput struct {
	caller  Caller
	receipt string
	data    []byte
}

func newMCPTool(shells *shell.Pool) *mcpTool {
	return &mcpTool{servers: stdiomcp.New(shells.StartPiped, stdiomcp.DefaultTimeouts)}
}

func (t *mcpTool) run(ctx context.Context, caller Caller, raw []byte) (sandbox.Result, error) {
	var in stdiomcp.Input
	if err := json.Unmarshal(raw, &in); err != nil {
		return sandbox.Result{}, err
	}
	output := mcpOutput{caller: caller, receipt: stdiomcp.ReceiptPrefix + rand.Text(), data: t.servers.Run(ctx, caller.Session, in)}
	t.keep(output)
	return text(output.receipt), nil
}

func (t *mcpTool) keep(output mcpOutput) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outputs = slices.DeleteFunc(t.outputs, func(old mcpOutput) bool { return old.caller == output.caller })
	t.outputs = append(t.outputs, output)
	size := 0
	for _, kept := range t.outputs {
		size += len(kept.data)
	}
	for size > maxKeptOutputBytes {
		size -= len(t.outputs[0].data)
		t.outputs = slices.Delete(t.outputs, 0, 1)
	}
}

// MCPOutput returns the output that a call of [stdiomcp.Tool] gave a receipt for.
func (s *Set) MCPOutput(receipt string) (data []byte, kept bool) {
	s.mcp.mu.Lock()
	defer s.mcp.mu.Unlock()
	for _, output := range s.mcp.outputs {
		if output.receipt == receipt {
			return output.data, true
		}
	}
	return nil, false
}
