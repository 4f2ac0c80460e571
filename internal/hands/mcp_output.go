package hands

import (
	"context"
	"errors"
)

// ReadMCPOutput returns the output for the receipt that an instance gave for a call of an
// MCP server.
func (g *SessionSandboxes) ReadMCPOutput(ctx context.Context, sandboxID string, instance Instance, receipt string) ([]byte, error) {
	h := g.use(sandboxID)
	defer h.done()
	hand, err := h.link(ctx)
	if err != nil {
		return nil, err
	}
	link := guestOf(hand)
	if link == nil || hand.Instance() != instance.ID {
		return nil, errors.New("the sandbox was lost")
	}
	return link.ReadMCPOutput(ctx, receipt)
}
