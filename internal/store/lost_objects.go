package store

import "sync"

// lostObjects are the objects that this process has found missing from the bucket.
type lostObjects struct {
	mu       sync.Mutex
	byTenant map[string]map[string]bool
}

func (l *lostObjects) add(tenant, object string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTenant == nil {
		l.byTenant = map[string]map[string]bool{}
	}
	if l.byTenant[tenant] == nil {
		l.byTenant[tenant] = map[string]bool{}
	}
	l.byTenant[tenant][object] = true
}

// LostObjects counts the objects of a tenant that this process has found to be lost.
// It never falls, so a change means that there is a new loss to repair.
func (s *Store) LostObjects(tenant string) int {
	s.lostObjects.mu.Lock()
	defer s.lostObjects.mu.Unlock()
	return len(s.lostObjects.byTenant[tenant])
}
