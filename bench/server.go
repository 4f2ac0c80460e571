package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const key = "the-key-of-this-benchmark-only"

// A server is Wakeful's binary, with its default settings, an agent and an environment.
type server struct {
	api
	process
	agent, environment string

	binary, dir string
	env         []string
}

// newServer starts one with further settings, as variables.
func (r *rig) newServer(ctx context.Context, settings ...string) (*server, error) {
	dir, err := os.MkdirTemp(r.dir, "")
	if err != nil {
		return nil, err
	}
	s := &server{binary: r.binary, dir: dir, env: append(settings,
		"HOME="+dir, "WAKEFUL_DATA="+dir, "WAKEFUL_LISTEN=127.0.0.1:0", "WAKEFUL_SANDBOX=local",
		"WAKEFUL_API_KEY="+key, "WAKEFUL_VAULT_KEY="+strings.Repeat("A", 43)+"=",
		"WAKEFUL_ANTHROPIC_API_KEY=none", "WAKEFUL_ANTHROPIC_BASE_URL="+r.modelURL,
	)}
	r.later(func() error { return errors.Join(s.clear(context.WithoutCancel(ctx)), s.stop()) })
	if err := s.start(); err != nil {
		return nil, err
	}
	// Like the other contestants' agents, it has one tool.
	agent, err := s.do(ctx, http.MethodPost, "/v1/agents", `{"name":"bench","model":"`+modelID+`",
		"tools":[{"type":"agent_toolset_20260401","default_config":{"enabled":false},"configs":[{"name":"bash","enabled":true}]}]}`)
	if err != nil {
		return nil, err
	}
	environment, err := s.do(ctx, http.MethodPost, "/v1/environments", `{"name":"bench"}`)
	s.agent = agent.Get("id").Str
	s.environment = environment.Get("id").Str
	s.newSession = fmt.Sprintf(`{"agent":%q,"environment_id":%q}`, s.agent, s.environment)
	return s, err
}

func (s *server) start() (err error) {
	if s.process, err = start(s.env, s.binary, "serve"); err == nil {
		s.url, err = s.address()
	}
	return err
}

// narrow gives the agent a context window so small that folds come often.
func (s *server) narrow(ctx context.Context) error {
	_, err := s.do(ctx, http.MethodPost, "/v1/agents/"+s.agent, `{"version":1,"metadata":{"wakeful.context_window":"16000"}}`)
	return err
}

func (s *server) sandboxes() []string {
	folders, _ := filepath.Glob(filepath.Join(s.dir, "sandboxes", "sbx_*")) // the pattern is well formed
	return folders
}

// clear deletes the sessions that have a sandbox, and waits until those are gone.
func (s *server) clear(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		folders := s.sandboxes()
		if len(folders) == 0 {
			return nil
		}
		for _, folder := range folders {
			_ = s.delete(ctx, "sesn_"+strings.TrimPrefix(filepath.Base(folder), "sbx_")) // it may have been deleted already
		}
	}
	return fmt.Errorf("waiting for sandboxes to go with their sessions: %w", ctx.Err())
}
