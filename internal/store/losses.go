package store

import "sync"

// losses are the objects that this process has found the bucket to lack.
type losses struct {
	mu          sync.Mutex
	byWorkspace map[string]map[string]bool
}

func (l *losses) add(workspace, object string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byWorkspace == nil {
		l.byWorkspace = map[string]map[string]bool{}
	}
	if l.byWorkspace[workspace] == nil {
		l.byWorkspace[workspace] = map[string]bool{}
	}
	l.byWorkspace[workspace][object] = true
}

// LostObjects counts the objects of a workspace that this process has found to be lost.
// It never falls, so a change means that there is a new loss to repair.
func (s *Store) LostObjects(workspace string) int {
	s.losses.mu.Lock()
	defer s.losses.mu.Unlock()
	return len(s.losses.byWorkspace[workspace])
}
