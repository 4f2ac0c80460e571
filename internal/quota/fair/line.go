// Package fair decides who goes next when work has to wait: first in, first out
// within a workspace, and round-robin between workspaces. So however much one
// workspace has waiting, another's next waits for at most one of it.
package fair

import "slices"

// A Line holds what waits. Its zero value is empty. It is not safe for concurrent use.
type Line[T comparable] struct {
	turns   []string // the workspaces that have something waiting, the next first
	waiting map[string][]T
}

// Join puts an item at the end of its workspace's.
func (l *Line[T]) Join(workspace string, item T) {
	if l.waiting == nil {
		l.waiting = map[string][]T{}
	}
	if len(l.waiting[workspace]) == 0 {
		l.turns = append(l.turns, workspace)
	}
	l.waiting[workspace] = append(l.waiting[workspace], item)
}

// Leave takes an item out, and reports whether it was still waiting.
func (l *Line[T]) Leave(workspace string, item T) bool {
	i := slices.Index(l.waiting[workspace], item)
	if i < 0 {
		return false
	}
	l.waiting[workspace] = slices.Delete(l.waiting[workspace], i, i+1)
	if len(l.waiting[workspace]) == 0 {
		delete(l.waiting, workspace)
		l.turns = slices.DeleteFunc(l.turns, func(other string) bool { return other == workspace })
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

// Serve offers take the first item of each workspace in turn, until it has
// refused them all. A workspace whose item is refused keeps its place.
func (l *Line[T]) Serve(take func(T) bool) {
	for i := 0; i < len(l.turns); {
		workspace := l.turns[i]
		if first := l.waiting[workspace][0]; take(first) {
			l.turns = append(slices.Delete(l.turns, i, i+1), workspace)
			l.Leave(workspace, first)
		} else {
			i++
		}
	}
}
