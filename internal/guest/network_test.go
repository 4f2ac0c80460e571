package guest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestChromiumsStoreGoesOnlyInTheSandboxsOwnHome(t *testing.T) {
	persons := t.TempDir()
	own := t.TempDir()
	for _, home := range []string{"", own} {
		network := &Network{Roots: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", NSS: []byte("database")}
		setup := &proxySetup{dir: t.TempDir(), env: []string{"HOME=" + persons}, home: home, network: network}
		if err := setup.writeFiles(); err != nil {
			t.Fatal(err)
		}
	}
	if written, _ := os.ReadDir(persons); len(written) > 0 {
		t.Errorf("a person's home got %v", written)
	}
	if _, err := os.Stat(filepath.Join(own, ".pki/nssdb/cert9.db")); err != nil {
		t.Error(err)
	}
}
