// Package fair decides who goes next when work has to wait: first in, first out within a
// tenant, and round-robin between tenants. So however many items one tenant has waiting,
// another tenant's next item waits for at most one of them.
package fair

import "slices"

// A Line is a queue that is fair between tenants. Its zero value is empty. It is not safe
// for concurrent use.
type Line[T comparable] struct {
	turns   []string // the tenants that have something waiting, the next first
	waiting map[string][]T
}

// Join puts an item at the end of its tenant's queue.
func (l *Line[T]) Join(tenant string, item T) {
	if l.waiting == nil {
		l.waiting = map[string][]T{}
	}
	if len(l.waiting[tenant]) == 0 {
		l.turns = append(l.turns, tenant)
	}
	l.waiting[tenant] = append(l.waiting[tenant], item)
}

// Leave takes an item out, and reports whether it was still waiting.
func (l *Line[T]) Leave(tenant string, item T) bool {
	i := slices.Index(l.waiting[tenant], item)
	if i < 0 {
		return false
	}
	l.waiting[tenant] = slices.Delete(l.waiting[tenant], i, i+1)
	if len(l.waiting[tenant]) == 0 {
		delete(l.waiting, tenant)
		l.turns = slices.DeleteFunc(l.turns, func(other string) bool { return other == tenant })
	}
	return true
}

// Empty reports whether nothing waits.
func (l *Line[T]) Empty() bool { return len(l.turns) == 0 }

// Len returns how many wait.
func (l *Line[T]) Len() (n int) {
	for _, items := range l.waiting {
		n += len(items)
	}
	return n
}

// Serve offers each tenant's first item to take, in turn, until take has refused them all. A
// tenant whose item is refused keeps its place.
func (l *Line[T]) Serve(take func(T) bool) {
	for i := 0; i < len(l.turns); {
		tenant := l.turns[i]
		if first := l.waiting[tenant][0]; take(first) {
			l.turns = append(slices.Delete(l.turns, i, i+1), tenant)
			l.Leave(tenant, first)
		} else {
			i++
		}
	}
}
