package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/testing/testca"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/scripted"
)

const (
	plainHost, secretHost = "plain." + egress.LocalHost, "secret." + egress.LocalHost

	secret = "sk-bench-4f9c1d7e2b8a60355aa1"
)

// A rig is an HTTPS origin, and a real server with one session that may reach it.
type rig struct {
	port, roots string
	secretsSeen atomic.Int64

	client  anthropic.Client
	session string

	undo []func() error
}

// open starts the rig. The caller must close it, even after an error.
func (r *rig) open(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "wakeful-bench-")
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return os.RemoveAll(dir) })
	root, err := r.startOrigin()
	if err != nil {
		return err
	}
	r.roots = filepath.Join(dir, "roots.pem")
	if err := os.WriteFile(r.roots, root, 0o600); err != nil {
		return err
	}

	standIn, err := scripted.New(scripted.Config{})
	if err != nil {
		return err
	}
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir: dir, Temporary: true, Models: map[string]model.Provider{"scripted": standIn},
		Network: wakeful.Network{Roots: root, AllowPrivate: []wakeful.Destination{{Host: "127.0.0.1" + r.port}}},
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	r.undo = append(r.undo, server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(serving, listener) }()
	r.undo = append(r.undo, func() error { stop(); return <-served })
	r.client = anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL("http://"+listener.Addr().String()), option.WithAPIKey(server.APIKey()))
	return r.createSession(ctx)
}

func (r *rig) close() (err error) {
	for _, fn := range slices.Backward(r.undo) {
		err = errors.Join(err, fn())
	}
	return err
}

// startOrigin serves /N with N random bytes, as an archive has.
func (r *rig) startOrigin() (root []byte, err error) {
	block := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasSuffix(req.Header.Get("Authorization"), secret) {
			r.secretsSeen.Add(1)
		}
		if req.URL.Query().Has("close") { // the request's header does not get past the proxy
			w.Header().Set("Connection", "close")
		}
		w.Header().Set("Content-Length", req.URL.Path[1:])
		for left, _ := strconv.Atoi(req.URL.Path[1:]); left > 0; left -= len(block) {
			if _, err := w.Write(block[:min(left, len(block))]); err != nil {
				return
			}
		}
	}))
	leaf, root, err := testca.New(plainHost, secretHost)
	origin.TLS = &tls.Config{Certificates: []tls.Certificate{leaf}}
	origin.Config.ErrorLog = log.New(io.Discard, "", 0)
	origin.StartTLS()
	r.undo = append(r.undo, func() error { origin.Close(); return nil })
	r.port = origin.URL[strings.LastIndex(origin.URL, ":"):]
	return root, err
}

func (r *rig) createSession(ctx context.Context) (err error) {
	create := func(path, body string, args ...any) string {
		var reply []byte
		err = errors.Join(err, r.client.Post(ctx, path, fmt.Appendf(nil, body, args...), &reply))
		return gjson.GetBytes(reply, "id").Str
	}
	vault := create("v1/vaults", `{"display_name":"bench"}`)
	create("v1/vaults/"+vault+"/credentials", `{"auth":{"type":"environment_variable","secret_name":"TOKEN","secret_value":%q,
		"networking":{"type":"limited","allowed_hosts":[%q]}}}`, secret, secretHost)
	agent := create("v1/agents", `{"name":"bench","model":"scripted","tools":[{"type":"agent_toolset_20260401"}]}`)
	environment := create("v1/environments", `{"name":"bench"}`)
	r.session = create("v1/sessions", `{"agent":%q,"environment_id":%q,"vault_ids":[%q]}`, agent, environment, vault)
	return err
}

func (r *rig) onHost(ctx context.Context, command string) (string, error) {
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "CURL_CA_BUNDLE=" + r.roots}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// withoutProxy has curl look the name up and connect, as on any network.
func (r *rig) withoutProxy(ctx context.Context, command string) (string, error) {
	return r.inSandbox(ctx, "no_proxy='*' "+command)
}

// inSandbox gives curl the origin's root and the proxy's, and not the system's
// hundred more, which it would parse anew for every connection.
func (r *rig) inSandbox(ctx context.Context, command string) (out string, err error) {
	stream := r.client.Beta.Sessions.Events.StreamEvents(ctx, r.session, anthropic.BetaSessionEventStreamParams{})
	defer stream.Close()
	text := wire.JSON("$ CURL_CA_BUNDLE=$NODE_EXTRA_CA_CERTS " + command)
	body := fmt.Appendf(nil, `{"events":[{"type":"user.message","content":[{"type":"text","text":%s}]}]}`, text)
	if err := r.client.Post(ctx, "v1/sessions/"+r.session+"/events", body, new([]byte)); err != nil {
		return "", err
	}
	for stream.Next() && stream.Current().Type != "session.status_idle" {
		if event := stream.Current(); event.Type == "agent.tool_result" {
			out = gjson.Get(event.RawJSON(), "content.0.text").Str
		}
	}
	return out, stream.Err()
}
