package repeat

import "sync"

// Tasks runs the work that a job finds due, such as a deployment's tick, in the background. A
// later sweep may find the same work, which is then not started again. Only the job may use it.
type Tasks struct {
	PerTenant int // how many of one tenant's run at once

	running sync.WaitGroup
	busy    sync.Map                 // by id
	slots   map[string]chan struct{} // by tenant
}

// Start runs a task when its tenant has room, unless one with that id has yet to end.
func (t *Tasks) Start(tenant, id string, task func()) {
	if _, taken := t.busy.LoadOrStore(id, nil); taken {
		return
	}
	if t.slots == nil {
		t.slots = map[string]chan struct{}{}
	}
	if t.slots[tenant] == nil {
		t.slots[tenant] = make(chan struct{}, t.PerTenant)
	}
	slots := t.slots[tenant]
	t.running.Go(func() {
		defer t.busy.Delete(id)
		slots <- struct{}{}
		task()
		<-slots
	})
}

// Wait returns when all tasks have ended.
func (t *Tasks) Wait() { t.running.Wait() }
