package externaltools

import (
	"encoding/pem"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/testing/testca"
	"github.com/wakeful/wakeful/internal/wire"
)

func TestOnlyCertificatesOfTheRootsReachASandbox(t *testing.T) {
	_, root, err := testca.New()
	if err != nil {
		t.Fatal(err)
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")}))
	for name, file := range map[string]string{
		"with a key": key + "A comment\n" + string(root),
		"on Windows": "\uFEFF" + strings.ReplaceAll(string(root), "\n", "\r\n"),
	} {
		if got, pool, err := egress.ReadRoots([]byte(file)); got != string(root) || pool == nil || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if _, _, err := egress.ReadRoots([]byte(key)); err == nil {
		t.Error("a file with no certificate was taken")
	}
}

func TestARepositorysSecretIsHiddenInEveryFormOfLogin(t *testing.T) {
	for _, token := range []string{"s3cret", "me:s3cret", "s3cret:", "s3cret:x-oauth-basic"} {
		g := &grant{session: new(wire.Session)}
		g.Repositories = []egress.Repository{{ID: "private", Token: token}, {ID: "public"}}
		if got := g.redactions(); len(got) != 1 || got["s3cret"] == "" {
			t.Errorf("of %s, this is hidden: %q", token, got)
		}
	}
}
