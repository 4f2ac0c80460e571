package shell

import (
	"maps"
	"slices"
	"strings"
)

// SetVariables replaces the variables that all shells have on top of their initial
// environment. A running shell gets the changes before its next command. The pool keeps the
// map, which must not change.
func (p *Pool) SetVariables(variables map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.variables = variables
}

// variableUpdates returns a script that applies to b the changes in the pool's variables
// since b's last command. Other variables keep whatever values commands gave them.
func (p *Pool) variableUpdates(b *bash) string {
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

// UsesProxyFor reports whether the pool's variables send commands to the proxy for a host.
func (p *Pool) UsesProxyFor(host string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.variables["HTTP_PROXY"] != "" && !slices.Contains(strings.Split(p.variables["NO_PROXY"], ","), host)
}
