package externaltools

import (
	"context"
	"errors"
	"net/http"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/recall"
	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/mcp"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/egress/web"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// Tools lists the standard tools that need no sandbox.
func (r *Runner) Tools() []sandbox.Tool {
	tools := web.Tools(r.Search != nil)
	for i := range tools {
		tools[i].Outside = true
	}
	return append(tools, recall.Tool())
}

// Discover asks an MCP server for its tools and its instructions.
func (r *Runner) Discover(ctx context.Context, lease store.Lease, s harness.MCPServer) harness.Outcome {
	server, err := r.server(ctx, lease, s)
	if err != nil {
		return harness.Outcome{Err: fault(err)}
	}
	listing, err := r.mcp.List(ctx, server)
	if err != nil {
		return harness.Outcome{Err: fault(err)}
	}
	outcome := harness.Outcome{Dropped: listing.Dropped, Instructions: listing.Instructions, DynamicTools: listing.Dynamic}
	for _, t := range listing.Tools {
		outcome.Tools = append(outcome.Tools, model.Tool{Name: t.Name, Description: t.Description, InputSchema: t.InputSchema})
	}
	return outcome
}

// Invoke runs a call that needs no sandbox.
func (r *Runner) Invoke(ctx context.Context, lease store.Lease, call *harness.Invoke) (*sandbox.Result, error) {
	run := r.invokeWeb
	if call.Server.URL != "" {
		run = r.invokeMCP
	} else if call.Name == session.GetEvents {
		run = r.invokeRecall
	}
	result, err := run(ctx, lease, call)
	if err != nil && ctx.Err() != nil {
		return nil, err // a cancellation is not a Fault, and does not say whether the call ran
	}
	if err != nil {
		return nil, fault(err)
	}
	return &result, nil
}

func (r *Runner) invokeMCP(ctx context.Context, lease store.Lease, call *harness.Invoke) (sandbox.Result, error) {
	server, err := r.server(ctx, lease, call.Server)
	if err != nil {
		return sandbox.Result{}, err
	}
	return r.mcp.Call(ctx, server, call.Name, call.Input)
}

func (r *Runner) server(ctx context.Context, lease store.Lease, s harness.MCPServer) (mcp.Server, error) {
	caller := egress.Caller{Tenant: lease.Tenant, Session: lease.Session, Purpose: egress.MCP}
	g, err := r.grant(ctx, caller, "")
	if err != nil {
		return mcp.Server{}, err
	}
	// The credential names its OAuth issuer, so the environment's policy does not apply to
	// token refreshes.
	issuers := &http.Client{Transport: r.gateway.Transport(caller, egress.Policy{})}
	return mcp.Server{
		Key: lease.Session + " " + s.Name, URL: s.URL, Transport: r.gateway.Transport(caller, g.Policy), Secrets: g.redactions(),
		Bearer: func(ctx context.Context, rejected string) (vault.Bearer, error) {
			bearer, err := r.Vault.Bearer(ctx, vault.BearerRequest{
				Tenant: lease.Tenant, VaultIDs: g.session.VaultIDs, URL: s.URL, Rejected: rejected, Client: issuers,
			})
			return bearer, r.sanitizeError(ctx, err)
		},
	}, nil
}

func (r *Runner) invokeRecall(ctx context.Context, lease store.Lease, call *harness.Invoke) (sandbox.Result, error) {
	result, err := recall.Run(r.Store.View(ctx, lease.Tenant), lease.Session, wire.Viewpoint(call.Thread), call.Input, call.Room)
	return result, r.sanitizeError(ctx, err)
}

func (r *Runner) invokeWeb(ctx context.Context, lease store.Lease, call *harness.Invoke) (sandbox.Result, error) {
	caller := egress.Caller{Tenant: lease.Tenant, Session: lease.Session, Purpose: egress.Purpose(call.Name)}
	g, err := r.grant(ctx, caller, "")
	if err != nil {
		return sandbox.Result{}, err
	}
	c := web.Call{Input: call.Input, Config: wire.As[session.ToolConfig](call.Settings), Policy: g.Policy, Secrets: g.redactions()}
	switch {
	case call.Name == session.WebFetch:
		c.Transport = r.gateway.Transport(caller, g.Policy)
		return web.Fetch(ctx, c), nil
	case call.Name == session.WebSearch && r.Search != nil:
		c.Transport = r.gateway.Transport(caller, egress.Policy{})
		return web.Search(ctx, r.Search, c), nil
	}
	return sandbox.Result{}, errors.New("this server does not provide the tool " + wire.Quote(call.Name))
}

func fault(err error) error {
	if e, ok := errors.AsType[*mcp.Error](err); ok {
		return &harness.Fault{Message: e.Message, Auth: e.Auth, Sent: e.Sent}
	}
	return &harness.Fault{Message: err.Error()}
}
