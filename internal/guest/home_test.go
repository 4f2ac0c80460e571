package guest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeful/wakeful/internal/guest/trust"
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

func TestChromiumsDatabaseFollowsTheAuthority(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	for _, step := range []struct{ authority, database, want string }{
		{"first", "first", "first"},
		{"first", "first again", "first"}, // so what a command has added stays
		{"second", "second", "second"},
	} {
		if err := trust.InstallNSS(home, []byte(step.database), []byte(step.authority)); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(home, ".pki/nssdb/cert9.db")); string(got) != step.want {
			t.Errorf("%+v: the database is %q", step, got)
		}
	}
}
