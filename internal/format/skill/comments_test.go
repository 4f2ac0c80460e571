package skill

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestACutDescriptionIsRefusedUnlessItIsStored(t *testing.T) {
	t.Parallel()
	const cut = "---\nname: triage # a comment\ndescription: Sorts the #support channel\n---\n"
	_, err := Parse([]byte(cut), "")
	if got := fmt.Sprint(err); !strings.Contains(got, `line 3: description: YAML takes "#support channel" for a comment`) {
		t.Errorf("got %v", err)
	}

	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	file, _ := zipped.Create("triage/" + Manifest)
	_, _ = io.WriteString(file, cut)
	_ = zipped.Close()
	if bundle, err := ReadStored(archive.Bytes()); err != nil || bundle.Name != "triage" {
		t.Errorf("the stored skill: %v, %v", bundle, err)
	}

	card, err := Parse([]byte("---\ndescription: Use when: issue #12 is open\nlicense: see the file #real\n---\n"), "triage")
	if err != nil || card.Description != "Use when: issue #12 is open" {
		t.Errorf("with a bare colon: %v, %v", card, err)
	}
}
