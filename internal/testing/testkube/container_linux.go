package testkube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/guest/jail"
)

// system is what the images have of this machine. It leaves room for /usr/local/bin.
var system = []string{"/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share", "/etc/alternatives"}

func (p *pod) folder(parts ...string) string {
	return filepath.Join(p.dir, p.uid, filepath.Join(parts...))
}

// runContainer returns how a container ended. If that has a port, it calls began with the pod's address.
func (p *pod) runContainer(ctx context.Context, c gjson.Result, began func(address string)) (code int, message string, _ error) {
	lastWords := p.folder(c.Get("name").Str + ".log")
	plan, err := p.plan(c, lastWords)
	if err != nil {
		return 0, "", err
	}
	// The shell holds the command back until its network is ready.
	cmd := exec.Command("/bin/sh", "-c", `read _; exec "$@"`, "-")
	for _, word := range c.Get("command").Array() {
		cmd.Args = append(cmd.Args, word.Str)
	}
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + servicePort}
	for _, v := range c.Get("env").Array() {
		cmd.Env = append(cmd.Env, v.Get("name").Str+"="+strings.ReplaceAll(v.Get("value").Str, "$$", "$")) // as a kubelet does
	}
	var output bytes.Buffer
	cmd.Dir = "/"
	cmd.Stderr = &output
	if err := jail.Confine(cmd, plan); err != nil {
		return 0, "", err
	}
	cmd.Path = "/proc/self/exe" // which builds the jail, and then runs the shell
	hold, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, "", err
	}
	network, err := openNetwork(cmd.Process.Pid, c.Get("ports.0.containerPort").String(), int(p.Leaks.Load()))
	if err != nil {
		return 0, "", errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	defer network.close()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // unless it has ended
	hold.Close()
	if network.address != "" {
		began(network.address)
	}

	_ = cmd.Wait() // whose status tells
	code = cmd.ProcessState.ExitCode()
	if code < 0 {
		code = 137
	}
	said, err := os.ReadFile(lastWords)
	if len(said) == 0 && code != 0 && c.Get("terminationMessagePolicy").Str == "FallbackToLogsOnError" {
		said = output.Bytes()
	}
	return code, string(said), err
}

// plan makes a container's volumes, and describes its jail.
func (p *pod) plan(c gjson.Result, lastWords string) (jail.Plan, error) {
	plan := jail.Plan{Hostname: p.spec.Get("hostname").Str, Tasks: 4096, SharedSize: 64 << 20, Links: map[string]string{}}
	if p.spec.Get("securityContext.runAsUser").Int() != jail.ID || !c.Get("securityContext.readOnlyRootFilesystem").Bool() {
		return plan, fmt.Errorf("a jail has only the user %d, and a read-only root", jail.ID)
	}
	for _, path := range system {
		if target, err := os.Readlink(path); err == nil {
			plan.Links[path] = target
		} else if _, err := os.Stat(path); err == nil {
			plan.Shown = append(plan.Shown, jail.Mount{Source: path, Target: path})
		}
	}
	if c.Get("image").Str == HandImage {
		plan.Shown = append(plan.Shown, jail.Mount{Source: p.program, Target: "/usr/local/bin/wakeful"})
	}
	for _, m := range c.Get("volumeMounts").Array() {
		name := m.Get("name").Str
		if !p.spec.Get(`volumes.#(name=="` + name + `").emptyDir`).Exists() {
			return plan, fmt.Errorf("the volume %s is no emptyDir", name)
		}
		mount := jail.Mount{Source: p.folder(name, m.Get("subPath").Str), Target: m.Get("mountPath").Str}
		if _, err := os.Stat(mount.Source); err != nil { // a kubelet makes what is missing: root's, and open to all
			if err := errors.Join(os.MkdirAll(mount.Source, 0o755), os.Chmod(mount.Source, 0o777)); err != nil {
				return plan, err
			}
		}
		if m.Get("readOnly").Bool() {
			plan.Shown = append(plan.Shown, mount)
		} else {
			plan.Private = append(plan.Private, mount)
		}
	}
	plan.Private = append(plan.Private, jail.Mount{Source: lastWords, Target: c.Get("terminationMessagePath").Str})
	return plan, errors.Join(os.WriteFile(lastWords, nil, 0o600), os.Chmod(lastWords, 0o666))
}
