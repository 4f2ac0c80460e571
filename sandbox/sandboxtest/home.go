package sandboxtest

import (
	"strings"

	"github.com/wakeful/wakeful/internal/format/blob"
)

var homeTests = []test{
	{"tools and the profile come back from a checkpoint, and caches do not", func(b *box) {
		b.needHome()
		store := b.begin()
		b.prints(`mkdir -p ~/.local/bin ~/.cache ~/.cargo/registry; touch ~/.cache/x ~/.cargo/registry/x
			printf '#!/bin/sh\necho tool\n' >~/.local/bin/tool; chmod +x ~/.local/bin/tool
			echo 'export FIRST=1; echo noise; cd /' >~/.profile; echo 'SECOND=2' >~/.bashrc; touch work`, "")
		root := b.save(blob.Hash{}, store)
		b.prints("touch ~/.cache/y ~/.cargo/registry/y", "")
		if b.save(root, store) != root {
			b.Error("a cache changed the checkpoint")
		}
		b.replace()
		b.restore(root, store)
		b.prints("tool; echo $FIRST$SECOND; ls; ls ~/.cache/x ~/.cargo/registry 2>/dev/null; true", "tool\n12\nwork\n")
	}},
	{"a broken profile is skipped", func(b *box) {
		b.needHome()
		b.prints(`mkdir -p ~/bin; printf '#!/bin/sh\nexit 1\n' >~/bin/bash; chmod +x ~/bin/bash`, "")
		for profile, note := range map[string]string{
			"exit 3":        "ended the shell",
			"exec cat":      "ended the shell",
			"set -e; false": "ended the shell",
			"PATH=/nowhere": "unable to find programs",
			"if then":       "syntax error",
		} {
			b.bash("echo '" + profile + "' >~/.profile; exit")
			if got := b.bash("expr 20 + 22").text(); !strings.HasPrefix(got, "42\n") || !strings.Contains(got, note) {
				b.Errorf("after the profile %q, got %q", profile, got)
			}
		}
	}},
}

// needHome skips the test for a provider that gives its guest no home folder.
func (b *box) needHome() {
	b.Helper()
	if b.bash(`[[ :$PATH: == *:$HOME/.local/bin:* && $NPM_CONFIG_PREFIX == $HOME/.local ]] && echo yes`).text() != "yes\n" {
		b.Skip("the guest has no home folder of its own")
	}
}
