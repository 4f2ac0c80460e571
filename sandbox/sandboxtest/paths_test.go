package sandboxtest

import "testing"

func TestOnlyASandboxsFoldersAreItsOwn(t *testing.T) {
	for _, isolated := range []bool{false, true} {
		for dir, want := range map[string]bool{
			"/data/box/run": true, "/run/wakeful": isolated, "/tmp": isolated,
			"": false, ".": false, "/": false, "/dev": false, "/run": false, "/data/box": false,
			"/data/other/run": false, "data/box/run": false, "/data/box/../../dev": false, "/data/box/' '/dev": false,
		} {
			if got := owns("box", isolated, dir); got != want {
				t.Errorf("isolated %v: owns(%q) = %v", isolated, dir, got)
			}
		}
	}
}
