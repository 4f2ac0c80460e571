package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
)

// environment is the name of the environment that all jobs run in. It reaches no host.
const environment = "tasks"

const environmentYAML = `type: environment
name: ` + environment + `
config:
  type: cloud
  networking: {type: limited, allowed_hosts: []}
`

// modelSettings are the first words of the settings that are taken from a user's
// configuration. Its other settings may name a database or a bucket that is in use.
var modelSettings = []string{"providers", "aliases", "anthropic", "openai", "model", "context"}

// A server is `wakeful serve` with a temporary data directory.
type server struct {
	options
	dir     string
	process *exec.Cmd
	log     bytes.Buffer
}

// open starts the server. The caller must close it, even after an error.
func (s *server) open(ctx context.Context) (err error) {
	s.dir, err = os.MkdirTemp("", "wakeful-tasks-")
	if err != nil {
		return err
	}
	if err := s.findBinary(ctx); err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	apply := s.command(s.dir, "apply", "-f", "-")
	apply.Stdin = strings.NewReader(environmentYAML)
	return runQuietly(apply)
}

func (s *server) findBinary(ctx context.Context) (err error) {
	if s.binary != "" {
		s.binary, err = filepath.Abs(s.binary)
		return err
	}
	s.binary = filepath.Join(s.dir, "wakeful")
	return runQuietly(exec.CommandContext(ctx, "go", "build", "-o", s.binary, "github.com/wakeful/wakeful/cmd/wakeful"))
}

func (s *server) start() error {
	config, err := modelConfig(s.config)
	if err != nil {
		return fmt.Errorf("--config %s: %w", s.config, err)
	}
	if err := writeFiles(s.dir, map[string]string{"config.yaml": config}); err != nil {
		return err
	}
	variables, err := lookUp(s.env)
	if err != nil {
		return err
	}
	// Flags come before variables, so no variable can turn the sandbox off.
	cmd := s.command(s.dir, "serve", "--config=config.yaml", "--listen=127.0.0.1:0", "--sandbox=local", "--scripted-delay=0")
	cmd.Env = append(variables, cmd.Env...)
	cmd.Stderr = &s.log
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	lines := bufio.NewScanner(stdout)
	for lines.Scan() {
		if strings.Contains(lines.Text(), "listening on ") {
			s.process = cmd
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return nil
		}
	}
	err = cmd.Wait()
	return fmt.Errorf("the server did not start: %w\n%s", err, &s.log)
}

// command returns a `wakeful` command that runs in dir, keeps its temporary files there, and has none of the user's settings.
func (s *server) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.binary, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + dir, "WAKEFUL_DATA=" + filepath.Join(s.dir, "data")}
	// A Ctrl-C must not stop the server before its sandboxes are deleted.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// close stops the server, and removes its files.
func (s *server) close() error {
	var err error
	if s.process != nil {
		err = s.awaitNoSandboxes()
		_ = s.process.Process.Signal(syscall.SIGTERM) // if it has ended, Wait says why
		if stopErr := s.process.Wait(); stopErr != nil {
			err = errors.Join(err, fmt.Errorf("the server: %w\n%s", stopErr, &s.log))
		}
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// awaitNoSandboxes waits for the sandboxes of deleted sessions to go, since a sandbox outlives its server.
func (s *server) awaitNoSandboxes() error {
	deadline := time.Now().Add(time.Minute)
	for time.Now().Before(deadline) {
		left, err := filepath.Glob(filepath.Join(s.dir, "data", "sandboxes", "sbx_*"))
		if err != nil || len(left) == 0 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("a sandbox was still there a minute after its session was deleted")
}

// modelConfig returns the part of a configuration file that is about models.
func modelConfig(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := yamlfile.Read(path)
	if err != nil {
		return "", err
	}
	root, err := yamlfile.Parse(data)
	if root == nil || err != nil {
		return "", err
	}
	var settings map[string]any
	if err := root.Decode(&settings); err != nil {
		return "", err
	}
	for name := range settings {
		firstWord, _, _ := strings.Cut(strings.ReplaceAll(name, "_", "-"), "-")
		if !slices.Contains(modelSettings, firstWord) {
			delete(settings, name)
		}
	}
	data, err = yaml.Marshal(settings)
	return string(data), err
}

// lookUp turns each NAME into NAME=VALUE, with the value that it has in this process.
func lookUp(variables []string) ([]string, error) {
	var pairs []string
	for _, variable := range variables {
		if !strings.Contains(variable, "=") {
			value, ok := os.LookupEnv(variable)
			if !ok {
				return nil, fmt.Errorf("--env %s: that variable is not set", variable)
			}
			variable += "=" + value
		}
		pairs = append(pairs, variable)
	}
	return pairs, nil
}

// runQuietly shows a command's output only in its error.
func runQuietly(cmd *exec.Cmd) error {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
