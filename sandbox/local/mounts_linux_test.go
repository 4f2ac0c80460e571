package local

import (
	"testing"

	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

func TestTheFoldersInMnt(t *testing.T) {
	t.Parallel()
	sandboxtest.RunMounts(t, open(t, Config{}))
}
