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
	v := variables(slices.Clone(env))
	v.set("WAKEFUL_PACKAGES", dir)
	v.prepend("PATH", dir+"/bin:"+dir+"/python/bin")
	v.prepend("NODE_PATH", dir+"/lib/node_modules")
	v.prepend("GEM_PATH", dir+"/gems")
	return v
}

// variables is an environment, in which the last entry for a name counts.
type variables []string

func (v variables) get(name string) string {
	for _, entry := range slices.Backward(v) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (v *variables) set(name, value string) {
	*v = slices.DeleteFunc(*v, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	*v = append(*v, name+"="+value)
}

func (v *variables) setDefault(name, value string) {
	if v.get(name) == "" {
		v.set(name, value)
	}
}

// prepend adds to the front of a search path. If the path was unset, its last entry is
// empty, which makes gem keep its default paths.
func (v *variables) prepend(name, dirs string) { v.set(name, dirs+":"+v.get(name)) }
