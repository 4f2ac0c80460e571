package guest

import (
	"slices"
	"strings"
)

// PackagesDir is where an isolated sandbox has its environment's packages.
const PackagesDir = "/opt/packages"

// WritableSystem is the variable that tells an installer that it may use apt.
const WritableSystem = "WAKEFUL_SYSTEM=writable"

// withPackages returns the variables by which programs find what is installed in dir.
func withPackages(env []string, dir string) []string {
	if dir == "" {
		return env
	}
	env = append(slices.Clone(env), "WAKEFUL_PACKAGES="+dir)
	for _, v := range [][2]string{{"PATH", dir + "/bin:" + dir + "/python/bin"}, {"NODE_PATH", dir + "/lib/node_modules"}, {"GEM_PATH", dir + "/gems"}} {
		rest := "" // an empty last entry makes gem keep its default paths
		env = slices.DeleteFunc(env, func(other string) bool {
			value, same := strings.CutPrefix(other, v[0]+"=")
			if same {
				rest = value
			}
			return same
		})
		env = append(env, v[0]+"="+v[1]+":"+rest)
	}
	return env
}
