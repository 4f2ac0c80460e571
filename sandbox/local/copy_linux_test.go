package local

import (
	"path/filepath"
	"testing"
)

func TestACopiedFolderLeavesItsOriginalsSandboxAlone(t *testing.T) {
	t.Parallel()
	bothModes(t, func(t *testing.T, cfg Config) {
		t.Parallel()
		original := open(t, cfg)
		h := provision(t, original)
		expect(t, h, "KEPT=yes; echo set", "set")
		hand := handOf(t, original)

		copied := folder(t.TempDir())
		writeFile(t, copied.path(lockFile), readText(filepath.Join(original.cfg.Dir, "box"), lockFile), 0o600)
		must(t, copied.stop(t.Context()))
		if !hand.Running() {
			t.Fatal("stopping the copy has ended the original")
		}
		expect(t, h, "echo $KEPT", "yes")
	})
}
