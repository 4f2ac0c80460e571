package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// aptGet is a stand-in that can install only npm.
const aptGet = `#!/bin/sh
case "$*" in *" install "*" npm")
	printf '#!/bin/sh\necho "npm $*"\n' >"$PATH/npm"
	/bin/chmod +x "$PATH/npm"
esac
`

func TestAMissingManagerComesFromAptWhereTheSystemIsWritable(t *testing.T) {
	for system, want := range map[string]string{"writable": "-- prettier", "": "There is no npm in the sandbox"} {
		bin := t.TempDir()
		if err := os.WriteFile(filepath.Join(bin, "apt-get"), []byte(aptGet), 0o755); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("bash", "-ec", managers+"install_npm prettier")
		cmd.Env = []string{"PATH=" + bin, "WAKEFUL_SYSTEM=" + system}
		output, err := cmd.CombinedOutput()
		if !strings.Contains(string(output), want) || (err == nil) != (system == "writable") {
			t.Errorf("with WAKEFUL_SYSTEM=%s, got %q and %v", system, output, err)
		}
	}
}
