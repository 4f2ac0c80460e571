package wakeful

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

// openSandboxes returns the providers by name. That of "" is the default.
func openSandboxes(ctx context.Context, cfg Config, scope string) (map[string]sandbox.Provider, error) {
	if cfg.Sandbox == nil {
		cfg.Sandbox = func(ctx context.Context, dir string) (sandbox.Provider, error) {
			return local.New(ctx, local.Config{Dir: dir, Hide: []string{cfg.DataDir}, WorkspaceSize: cfg.WorkspaceSize})
		}
	}
	first, err := cfg.Sandbox(ctx, filepath.Join(cfg.DataDir, "sandboxes"))
	var named map[string]sandbox.Provider
	if err == nil && cfg.Sandboxes != nil {
		named, err = cfg.Sandboxes(ctx)
	}
	if err != nil {
		return nil, err
	}
	providers := map[string]sandbox.Provider{"": first}
	for name, p := range named {
		providers[name] = p
		if name == "" || p == nil {
			return nil, fmt.Errorf("the sandbox provider %q is nil, or has no name", name)
		}
	}
	for _, p := range providers {
		if scoper, ok := sandbox.As[sandbox.Scoper](p); ok && scope != "" {
			scoper.Scope(scope)
		}
	}
	return providers, nil
}
