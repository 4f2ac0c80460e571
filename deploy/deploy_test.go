//go:build linux

// Package deploy checks the deployment files with the programs that read them.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/testkube"
)

// try runs a program with none of this machine's settings.
func try(t *testing.T, env []string, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin"}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	out, err := try(t, env, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, out)
	}
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func has(t *testing.T, got gjson.Result, want map[string]string) {
	t.Helper()
	for path, value := range want {
		if found := got.Get(path + "|@ugly").String(); found != value {
			t.Errorf("%s is %s, want %s", path, found, value)
		}
	}
}

func TestCompose(t *testing.T) {
	t.Parallel()
	compose := testkube.Open(t).Tool("docker-compose")
	args := []string{"--env-file", os.DevNull, "--file", "compose.yaml", "--profile", "brain", "config", "--format", "json"}
	env := []string{"POSTGRES_PASSWORD=word", "WAKEFUL_API_KEY=api", "WAKEFUL_VAULT_KEY=vault", "DOCKER_GID=999"}
	services := gjson.Parse(run(t, env, compose, args...)).Get("services")
	has(t, services, map[string]string{
		"wakeful.environment.WAKEFUL_DATABASE": "postgres://wakeful:word@postgres/wakeful", "postgres.environment.POSTGRES_PASSWORD": "word",
		"brain.environment": services.Get("wakeful.environment|@ugly").Raw, "[wakeful,brain].#.volumes.0.source": `["wakeful","brain"]`,
		"@values.#.ports.0.host_ip": `["127.0.0.1"]`,
	})
	if _, err := os.Stat(filepath.Join(services.Get("wakeful.build.context").Str, services.Get("wakeful.build.dockerfile").Str)); err != nil {
		t.Error(err)
	}
	for _, v := range env {
		name, _, _ := strings.Cut(v, "=")
		if out, err := try(t, append(env, name+"="), compose, args...); err == nil || !strings.Contains(out, name) {
			t.Errorf("without %s: %v\n%s", name, err, out)
		}
	}
}

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Skip("install systemd, for systemd-analyze")
	}
	unit, err := os.ReadFile("systemd/wakeful.service")
	must(t, err)
	text := strings.Replace(string(unit), "ExecStart=/usr/local/bin/wakeful ", "ExecStart=/bin/true ", 1) // since it must exist
	if version, _ := strconv.Atoi(strings.Fields(run(t, nil, analyze, "--version"))[1]); version < 254 {
		text = strings.Replace(text, "\nDelegateSubgroup=", "\n#", 1)
	}
	path := filepath.Join(t.TempDir(), "wakeful.service")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	// A mistake is mostly just a warning, as may be those about this machine's own units.
	if out := run(t, nil, analyze, "verify", "--man=no", path); strings.Contains(out, "wakeful.service") {
		t.Error(out)
	}
}
