package local

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/jail"
)

// A host is what a diagnosis looks at.
type host struct {
	executable string
	root       bool
	read       func(path ...string) string
}

func thisHost() host {
	executable, _ := os.Executable()
	return host{executable: executable, root: os.Geteuid() == 0, read: readText}
}

// diagnose names what most likely caused a failure to isolate, and the fix.
func (h host) diagnose(failure string) string {
	const dockerFix = "start the container with " +
		"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	var major, minor int
	_, _ = fmt.Sscanf(h.read("/proc/sys/kernel/osrelease"), "%d.%d", &major, &minor)
	failed := func(text string) bool { return strings.Contains(failure, text) }
	refused := failed("operation not permitted") || failed("permission denied")

	switch {
	case major > 0 && (major < 5 || major == 5 && minor < 14):
		return fmt.Sprintf("isolation needs Linux 5.14 or later, and this is %d.%d. Upgrade the kernel", major, minor)
	case h.read("/proc/sys/user/max_user_namespaces") == "0":
		return "user namespaces are turned off (user.max_user_namespaces is 0). " +
			"Run `sudo sysctl -w user.max_user_namespaces=15000` and keep the setting in /etc/sysctl.d"
	case refused && !h.root && h.read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are for root only (kernel.unprivileged_userns_clone is 0). " +
			"Run `sudo sysctl -w kernel.unprivileged_userns_clone=1` and keep the setting in /etc/sysctl.d"
	case failed(jail.ProcRefused):
		return "parts of /proc are masked here, as Docker does by default. In Docker, " + dockerFix
	case refused && strings.Contains(h.read("/proc/self/status"), "\nSeccomp:\t2"):
		return "a seccomp filter forbids namespaces, as Docker's default does. In Docker, " + dockerFix +
			"; under systemd, remove RestrictNamespaces and SystemCallFilter from the unit"
	case refused && strings.HasPrefix(h.read("/proc/self/attr/current"), "docker-default"):
		return "Docker's AppArmor profile forbids mounts. To lift it, " + dockerFix
	case refused && h.read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor keeps user namespaces from programs that have no profile " +
			"(kernel.apparmor_restrict_unprivileged_userns is 1, as on Ubuntu 24.04). Give this one a profile, then start it again:\n\n\t" +
			appArmorCommand(h.executable) + "\n"
	case failed("fork/exec") && failed("no space left on device"):
		return "a limit on the number of namespaces is reached. Raise the user.max_*_namespaces settings with sysctl"
	default:
		return "the cause is none of the known ones. See docs/guides/local-sandbox.md for what isolation needs"
	}
}

// appArmorCommand returns a shell command that lets executable make user namespaces.
func appArmorCommand(executable string) string {
	// What the shell or AppArmor would read as syntax becomes a wildcard.
	pattern := profileSyntax.ReplaceAllString(executable, "?")
	name := "wakeful" + notInName.ReplaceAllString(pattern, "-")
	// The go command builds into a folder whose name changes every time.
	base := filepath.Base(pattern)
	if strings.Contains(pattern, "/go-build") {
		name = "wakeful-go-" + notInName.ReplaceAllString(base, "-")
		pattern = "/**/go-build*/**/" + base
		if base == "wakeful" || strings.HasSuffix(base, ".test") {
			name = "wakeful-go"
			pattern = "/**/go-build*/**/{wakeful,*.test}" // as in deploy/apparmor
		}
	}
	return fmt.Sprintf(`echo 'abi <abi/4.0>, profile %[1]s "%[2]s" flags=(unconfined) { userns, }' | `+
		`sudo tee /etc/apparmor.d/%[1]s && sudo apparmor_parser -r /etc/apparmor.d/%[1]s`, name, pattern)
}

var (
	profileSyntax = regexp.MustCompile(`['"\\{}\[\]^@*\n]`)
	notInName     = regexp.MustCompile(`[^A-Za-z0-9]+`)
)
