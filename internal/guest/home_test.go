package guest

import (
	"os"
	"path/filepath"
	"testing"
)

// A custom provider's guest may inherit a person's HOME, and an operator may set it to the workdir.
func TestOnlyTheSandboxsOwnHomeFolderGetsChromiumsDatabase(t *testing.T) {
	t.Parallel()
	persons := t.TempDir()
	own := t.TempDir()
	for _, home := range []string{"", own} {
		setup := &proxySetup{dir: t.TempDir(), env: []string{"HOME=" + persons}, home: home, network: &Network{NSS: []byte("database")}}
		setup.network.Roots = "-----BEGIN CERTIFICATE-----\nYXV0aG9yaXR5\n-----END CERTIFICATE-----\n"
		if err := setup.writeFiles(); err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := os.ReadDir(persons); len(left) > 0 {
		t.Errorf("the folder that HOME names got %v", left)
	}
	if !exists(filepath.Join(own, ".pki/nssdb/cert9.db")) {
		t.Error("the sandbox's own home folder has no database")
	}
}
