//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// A cluster is one installation of Wakeful, often of a single node.
type cluster struct {
	key       string
	nodes     []*server
	sandboxes sandboxes
	hogs      []hog // those that its limits allow for
}

// install builds the server and starts nothing. The cluster must be closed also after an error.
func (t trial) install(ctx context.Context, program, dir, modelURL string) (*cluster, error) {
	c := &cluster{key: rand.Text(), hogs: []hog{memoryHog}}
	if t.smallDisk {
		c.hogs = append(c.hogs, diskHog)
	}
	if err := build(ctx, "cmd/wakeful", program); err != nil {
		return c, err
	}
	flags, err := installAgentProgram(ctx, filepath.Join(filepath.Dir(program), agentProgram))
	if err != nil {
		return c, err
	}
	flags = append(flags, "--sandbox", "local", "--sandbox-grace", "2m", "--sandbox-memory", memoryLimit)
	if t.maxSandboxes > 0 {
		flags = append(flags, fmt.Sprint("--max-sandboxes=", t.maxSandboxes))
	}
	vaultKey := base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])
	for i := range max(t.nodes, 1) {
		s := &server{dir: filepath.Join(dir, fmt.Sprint("node", i)), program: program, flags: flags}
		c.nodes, c.sandboxes = append(c.nodes, s), append(c.sandboxes, s.path("data/sandboxes"))
		s.env = []string{"WAKEFUL_API_KEY=" + c.key, "WAKEFUL_ANTHROPIC_BASE_URL=" + modelURL}
		err := os.Mkdir(s.dir, 0o700)
		if err == nil && t.nodes > 1 {
			s.link, err = storetest.StartProxy(t.database)
		}
		if err != nil {
			return c, err
		}
		if s.link != nil {
			s.env = append(s.env, "WAKEFUL_DATABASE="+s.link.URL, "WAKEFUL_VAULT_KEY="+vaultKey)
		} else {
			s.env = append(s.env, "WAKEFUL_DATABASE="+t.database)
		}
	}
	return c, nil
}

func build(ctx context.Context, pkg, program string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", program, "github.com/wakeful/wakeful/"+pkg)
	cmd.Env = append(os.Environ(), "GOTMPDIR="+filepath.Dir(program)) // an interrupted build leaves its files
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s, which needs the repository as the working directory: %w\n%s", pkg, err, out)
	}
	return nil
}

// agentProgram names the harness under which some sessions run.
const agentProgram = "acpagent"

// installAgentProgram builds that program in a new folder, and returns the flags that give it to a server.
func installAgentProgram(ctx context.Context, dir string) (flags []string, err error) {
	program := filepath.Join(dir, agentProgram)
	settings := dir + ".yaml"
	err = errors.Join(
		os.Mkdir(dir, 0o755),
		build(ctx, "internal/testing/acpagent", program),
		os.WriteFile(settings, fmt.Appendf(nil, "harnesses: {%s: {acp: [%q]}}\n", agentProgram, program), 0o600),
	)
	return []string{"--config", settings, "--sandbox-mount", dir}, err
}

// start starts all nodes at once, and waits until they listen.
func (c *cluster) start(ctx context.Context) error {
	for _, s := range c.nodes {
		if err := s.start(); err != nil {
			return err
		}
	}
	for _, s := range c.nodes {
		if err := s.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) close(ctx context.Context) (err error) {
	for _, s := range c.nodes {
		err = errors.Join(err, s.kill())
		if s.link != nil {
			s.link.Close()
		}
	}
	return errors.Join(err, c.sandboxes.destroy(ctx))
}

// dial connects to any node. Each process has a new port, since anything on the
// machine may take a dead one's.
func (c *cluster) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	address := c.nodes[mathrand.IntN(len(c.nodes))].address.Load()
	if address == nil {
		return nil, errors.New("that server is not listening")
	}
	return new(net.Dialer).DialContext(ctx, network, *address)
}

func (c *cluster) loggedProblems() (all string) {
	for _, s := range c.nodes {
		all += s.loggedProblems()
	}
	return all
}
