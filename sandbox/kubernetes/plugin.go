package kubernetes

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// client-go runs a kubeconfig's exec plugin with no deadline, and holds back every request
// meanwhile. A plugin that waits for a login in a browser would stop all sandboxes for good.
// So the library is told to run this program, which runs the plugin with a deadline.
const pluginCommand = "wakeful-kubeconfig-plugin"

// pluginTimeout is a variable for tests.
var pluginTimeout = time.Minute

// limitPlugin makes a plugin's settings run it with a deadline.
func limitPlugin(plugin *clientcmdapi.ExecConfig) error {
	path, err := exec.LookPath(plugin.Command)
	if err != nil {
		return fmt.Errorf("its exec plugin cannot be run: %w. %s", err, plugin.InstallHint)
	}
	plugin.Args = append([]string{pluginCommand, pluginTimeout.String(), path}, plugin.Args...)
	plugin.StdinUnavailable = true
	plugin.StdinUnavailableMessage = "a server cannot answer prompts"
	plugin.Command, err = os.Executable()
	return err
}

func init() {
	if len(os.Args) < 4 || os.Args[1] != pluginCommand {
		return
	}
	if err := runPlugin(os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		fmt.Fprintf(os.Stderr, "The kubeconfig's exec plugin %s failed: %v\n", os.Args[3], err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runPlugin(timeout, path string, args []string) error {
	limit, err := time.ParseDuration(timeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	// The library waits for the output to close, so the plugin's children must end too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	if ctx.Err() != nil {
		return fmt.Errorf("it gave no answer in %v; log in by hand, as the server's user", limit)
	}
	return err
}
