package hands

import (
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/session"
)

func TestACallIsCommittedBeforeAStopBeginsOrAfterItIsLogged(t *testing.T) {
	p := newPool(t, 1)
	a := newTurn(t, p)
	a.succeeds("true")
	a.EndTurn(nil, nil)
	evict := func() *slot {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.evict("")
	}

	release := a.Reserve(t.Context(), "")
	if evict() != nil {
		t.Fatal("a reserved sandbox was chosen to make room")
	}
	release()
	a.EndTurn(nil, nil)

	evicted := evict()
	stopped := make(chan error, 1)
	go func() { stopped <- p.stopEvicted(evicted) }()
	defer a.Reserve(t.Context(), "")()
	stops, err := p.Store.Log(store.DefaultTenant).Events(t.Context(), a.lease.Session, session.Query{Types: []string{session.SandboxStopped}})
	if len(stops) != 1 || err != nil {
		t.Errorf("the log has %d stops once the sandbox is reserved: %v", len(stops), err)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestAtTheCapASandboxWhoseFilesWouldBeLostGoesLast(t *testing.T) {
	t.Parallel()
	unsaved, working := &slot{}, &slot{}
	for s, seen := range map[*slot]observation{unsaved: {atRisk: true}, working: {activity: guest.Activity{Processes: 1}}} {
		s.watch.observe(time.Now(), seen, DefaultIdleAfter, DefaultBusyLimit)
	}
	if unsaved.evictsBefore(working) || !working.evictsBefore(unsaved) {
		t.Error("a pod that could not be saved makes room ahead of one that has lost nothing")
	}
}
