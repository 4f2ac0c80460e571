package docker

import (
	"testing"

	"github.com/wakeful/wakeful/sandbox/internal/sandboxtest"
)

func TestTheFoldersInMnt(t *testing.T) {
	t.Parallel()
	sandboxtest.RunMounts(t, open(t, Config{}))
}
