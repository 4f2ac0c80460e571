package kubernetes

import (
	"testing"

	"github.com/wakeful/wakeful/sandbox/internal/sandboxtest"
)

func TestTheFoldersInMnt(t *testing.T) {
	r := newRig(t)
	r.node()
	sandboxtest.RunMounts(t, r.open(Config{}))
}
