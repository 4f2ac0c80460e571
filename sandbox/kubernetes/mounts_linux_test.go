package kubernetes

import (
	"testing"

	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

func TestTheFoldersInMnt(t *testing.T) {
	r := newRig(t)
	r.node()
	sandboxtest.RunMounts(t, r.open(Config{}))
}
