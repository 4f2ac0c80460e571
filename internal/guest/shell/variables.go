package shell

import (
	"maps"
	"slices"
	"strings"
)

// SetVariables replaces the variables that all shells have beyond their first
// environment. A running shell gets the changes ahead of its next command. The
// pool keeps the map, which must not change.
func (p *Pool) SetVariables(variables map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.variables = variables
}

// catchUp returns the script that gives b the variables that have changed
// since it last got any. It leaves alone what commands have done to the others.
func (p *Pool) catchUp(b *bash) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var script strings.Builder
	for name := range b.variables {
		if _, kept := p.variables[name]; !kept {
			script.WriteString(`\builtin unset -v -- ` + Quote(name) + ";")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.variables)) {
		if old, had := b.variables[name]; !had || old != p.variables[name] {
			script.WriteString(`\builtin export -- ` + Quote(name+"="+p.variables[name]) + ";")
		}
	}
	b.variables = p.variables
	if script.Len() == 0 {
		return ""
	}
	return script.String() + "\n" // an error drops only the rest of its line
}
