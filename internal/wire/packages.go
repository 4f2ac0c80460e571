package wire

import (
	"fmt"
	"maps"
	"strings"
	"unicode"
)

// Packages lists what each package manager installs for an environment.
type Packages struct {
	Type  string   `json:"type" is:"oneof=packages"`
	Apt   []string `json:"apt" is:"max=500"`
	Cargo []string `json:"cargo" is:"max=500"`
	Gem   []string `json:"gem" is:"max=500"`
	Go    []string `json:"go" is:"max=500"`
	NPM   []string `json:"npm" is:"max=500"`
	Pip   []string `json:"pip" is:"max=500"`
}

const maxPackage = 1000 // bytes

// lists yields each manager's name and list, in the order of installation.
func (p *Packages) lists(yield func(string, *[]string) bool) {
	_ = yield("apt", &p.Apt) && yield("cargo", &p.Cargo) && yield("gem", &p.Gem) && yield("go", &p.Go) && yield("npm", &p.NPM) && yield("pip", &p.Pip)
}

// All yields the lists that are not empty, in the order of installation.
func (p *Packages) All(yield func(manager string, packages []string) bool) {
	for manager, list := range p.lists {
		if len(*list) > 0 && !yield(manager, *list) {
			return
		}
	}
}

// Any reports whether there is something to install.
func (p *Packages) Any() bool {
	for range p.All {
		return true
	}
	return false
}

func (p *Packages) finish() error {
	for manager, list := range p.All {
		for i, name := range list {
			name = strings.TrimSpace(name)
			list[i] = name
			if name == "" || name[0] == '-' || len(name) > maxPackage || strings.ContainsFunc(name, unicode.IsControl) {
				return Invalid(fmt.Sprintf("%s[%d]", manager, i), "must name one package in at most %d bytes, and be no option, unlike %s", maxPackage, Quote(name))
			}
		}
	}
	return nil
}

// over returns p with the lists that it leaves out taken from old.
func (p Packages) over(old Packages) *Packages {
	p.Type = "packages"
	earlier := maps.Collect(old.All)
	for manager, list := range p.lists {
		if *list == nil {
			*list = append([]string{}, earlier[manager]...)
		}
	}
	return &p
}
