package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// startNode installs and starts node/peers.js, and returns its contestants by name.
func (r *rig) startNode(ctx context.Context, s *server) (func(who string) contestant, error) {
	found, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", module+"/bench").Output()
	if err != nil {
		return nil, fmt.Errorf("find the benchmark's folder: %w", err)
	}
	dir := filepath.Join(strings.TrimSpace(string(found)), "node")
	if _, err := os.Stat(filepath.Join(dir, "node_modules/better-sqlite3/build/Release/better_sqlite3.node")); err != nil {
		install := exec.CommandContext(ctx, "npm", "ci", "--no-audit", "--no-fund")
		install.Dir = dir
		install.Stdout = os.Stderr
		install.Stderr = os.Stderr
		if err := install.Run(); err != nil {
			return nil, fmt.Errorf("install LangGraph with npm: %w", err)
		}
	}
	setup, _ := json.Marshal(map[string]string{ // strings cannot fail
		"model": modelID, "modelURL": r.modelURL, "database": filepath.Join(r.dir, "langgraph.db"),
		"url": s.url, "key": key, "agent": s.agent, "environment": s.environment,
	})
	node, err := start(nil, "node", filepath.Join(dir, "peers.js"), string(setup))
	r.later(node.stop)
	results := json.NewDecoder(node.stdout)
	return func(who string) contestant {
		return func(_ context.Context, t task, clients int, lasting time.Duration) (all []timeline, err error) {
			if _, err = fmt.Fprintf(node.stdin, `{"who":%q,"task":%q,"clients":%d,"seconds":%g}`+"\n", who, t, clients, lasting.Seconds()); err == nil {
				err = results.Decode(&all)
			}
			return all, err
		}
	}, err
}
