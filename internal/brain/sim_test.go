package brain

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/testsize"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// The simulation runs the real harness, prompt builder, projection and folded state in
// one goroutine. Around them are models of the store, the driver, the sandbox,
// the model service and a client, each cut into the smallest steps that a crash
// can separate. A seed decides who steps next and what goes wrong.

var (
	seeds    = flag.Uint64("seeds", testsize.Pick[uint64](50, 10_000), "how many seeds to simulate, at least")
	onlySeed = flag.Int64("seed", -1, "replay one seed and print its trace")
)

// seedsToMeetAll is how many seeds may pass before each of the hazards has been met.
const seedsToMeetAll = 1000

var hazards = []string{
	"crash before a commit", "crash before a start", "crash in a request", "crash in a call", "crash in a save",
	"lease stolen", "append fenced", "append behind", "commit in doubt", "call fenced", "call asked again",
	"sandbox killed", "files lost", "outcome unknown", "call interrupted", "model fault", "checkpoint", "loss told",
	"MCP call", "crash in an MCP call", "clone", "mask", "summary", "summary in pieces", "woke from a snapshot",
	"child", "report", "advice", "child asks", "child interrupted", "child archived", "calls in parallel", "call beside a checkpoint",
	"late result", "call on another hand", "hand taken back", "operator's call", "worker's call", "worker lost", "budget reached",
	"judged allow", "judged deny", "judged ask", "crash in a judgement", "crash in a grading", "grader's call",
	"needs_revision", "satisfied", "max_iterations_reached", "failed", "interrupted", "grading interrupted", "grading capped",
	"reads together", "reads on two hands", "fetch beside a read", "result kept back", "early failure dropped", "early call asked again", "early call interrupted",
}

// skipIfShort keeps the simulation out of the run with the race detector, which finds nothing in one goroutine.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the simulation")
	}
}

func TestSimulation(t *testing.T) {
	skipIfShort(t)
	if *onlySeed >= 0 {
		w := simulate(uint64(*onlySeed), sound)
		t.Log("\n" + strings.Join(w.trace, "\n"))
		if w.violation != "" {
			t.Fatal(w.violation)
		}
		return
	}
	t.Parallel()
	var mu sync.Mutex
	seen := map[string]int{} // in how many seeds
	unmet := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.DeleteFunc(slices.Concat(hazards, workflowHazards, asyncHazards), func(what string) bool { return seen[what] > 0 })
	}
	// A run that never met a hazard says nothing about it, so it goes on until it has met them all.
	wanted := func(seed uint64) bool {
		return seed <= *seeds || seed <= seedsToMeetAll && len(unmet()) > 0
	}
	var next atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := next.Add(1); wanted(seed) && !t.Failed(); seed = next.Add(1) {
				w := simulate(seed, sound)
				if w.violation != "" {
					t.Errorf("%s\nReplay it with: go test ./internal/brain -run 'TestSimulation$' -v -seed %d", w.violation, seed)
				}
				mu.Lock()
				seen["seeds"]++
				for what, n := range w.seen {
					seen[what] += min(n, 1)
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for _, what := range unmet() {
		t.Errorf("no seed had: %s", what)
	}
	t.Log(seen)
}

func TestASeedReplaysExactly(t *testing.T) {
	skipIfShort(t)
	for seed := range testsize.Pick[uint64](4, 20) {
		if a, b := simulate(seed, sound), simulate(seed, sound); !slices.Equal(a.trace, b.trace) {
			t.Fatalf("seed %d took two courses", seed)
		}
	}
}

// A flaw is a fault planted on purpose.
type flaw string

const (
	sound           flaw = ""
	silentTakeover  flaw = "a brain does not log that it took over"
	forgetfulHand   flaw = "the hand does not remember call ids"
	repeatsCommands flaw = "the harness takes bash for read-only"
	blindAppend     flaw = "a brain goes idle over input that it has not seen"
	noFence         flaw = "neither the store nor the hand checks epochs"
	lateCommit      flaw = "a call starts before its commit"
	sharedCaller    flaw = "calls that run together come from one caller"
	noTurns         flaw = "the driver logs results as they come"
	overlapsEdits   flaw = "the harness lets edit run beside other calls"
)

func TestTheSimulationCatchesPlantedFaults(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, planted := range []flaw{silentTakeover, forgetfulHand, repeatsCommands, blindAppend, noFence, lateCommit, sharedCaller, noTurns, overlapsEdits} {
		caught := false
		for seed := uint64(0); seed < 3000 && !caught; seed++ {
			w := simulate(seed, planted)
			caught = w.violation != ""
			if caught {
				t.Logf("%s: seed %d: %s", planted, seed, w.violation)
			}
		}
		if !caught {
			t.Errorf("not caught: %s", planted)
		}
	}
}

type world struct {
	*rand.Rand
	flaw flaw
	calm bool // nothing goes wrong any more
	now  time.Time
	ids  int

	focus   focus
	strikes int // how many more disturbances the focus may aim

	policy  harness.Policy
	window  int
	agents  []wire.SessionAgent // what the session's may be changed to
	pursues bool                // the client defines outcomes

	log        []session.Entry
	snapshot   store.Snapshot
	head       projection.State
	needsBrain bool
	epoch      int64

	brains  []*simBrain          // the holder of the lease, and any that think they are
	boxes   []*simSandbox        // the main hand's first
	models  map[string]*simModel // by thread
	effects map[string]int       // how often each call that changes things has begun
	cleared map[string]bool      // the inputs that a judge has called safe
	acked   []session.Entry      // what the client has sent

	trace     []string
	seen      map[string]int
	violation string
}

func simulate(seed uint64, planted flaw) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), flaw: planted, now: time.Unix(0, 0), seen: map[string]int{}}
	w.focus = focuses[seed%uint64(len(focuses))]
	w.strikes = 2 + w.IntN(3)
	w.effects = map[string]int{}
	w.models = map[string]*simModel{}
	w.cleared = map[string]bool{}
	if w.IntN(2) == 0 {
		w.policy, w.window = []harness.Policy{harness.MaskFirst, harness.Summarize}[w.IntN(2)], 600+w.IntN(1000)
	}
	w.createSession()

	// Each seed has its own weather, so that some are calm enough to get far.
	trouble, chatter := 1+w.IntN(12), 1+w.IntN(12)
	if w.focus != onAnything { // it has to get far, and aims trouble of its own
		trouble = 1 + trouble/4
		chatter = 1 + chatter/2
	}
	for range 40 + w.IntN(120) + 100*len(w.agents[0].Multiagent.Team().Roster) + map[bool]int{true: 100}[w.pursues] {
		switch n := w.IntN(100); {
		case w.strike():
		case n < trouble:
			w.disturb()
		case n < trouble+chatter || !w.work():
			w.act()
		}
	}

	w.calm = true
	w.settle()
	w.setBudget(nil)
	w.settle()
	w.sendMessage()
	w.settle()
	w.checkLog()
	return w
}

// settle lets everything run to its end, with the client only answering.
func (w *world) settle() {
	for range 5000 {
		if !w.work() && !w.answer() {
			return
		}
	}
	w.violate("the session does not settle")
}

// work takes one of the steps that are possible, if any is.
func (w *world) work() bool {
	var steps []func()
	for _, box := range w.boxes {
		steps = append(steps, box.steps(w)...)
	}
	for _, b := range w.brains {
		b.frozen--
		if b.frozen < 0 || w.calm {
			steps = append(steps, b.steps(w)...)
		}
	}
	if w.needsBrain && !slices.ContainsFunc(w.brains, func(b *simBrain) bool { return b.epoch == w.epoch }) {
		steps = append(steps, w.claim)
	}
	if len(steps) == 0 || w.violation != "" {
		return false
	}
	steps[w.IntN(len(steps))]()
	return true
}

func (w *world) disturb() {
	switch n := w.IntN(10); {
	case n < 4 && len(w.brains) > 0:
		w.crash(w.brains[w.IntN(len(w.brains))])
	case n < 6 && w.needsBrain:
		w.note("lease stolen")
		for _, b := range w.brains {
			b.frozen = w.IntN(15)
		}
		w.claim()
	case n < 9:
		w.boxes[w.IntN(len(w.boxes))].kill(w, n == 8)
	default:
		w.now = w.now.Add(10 * time.Minute)
	}
}

func (w *world) crash(b *simBrain) {
	w.note("crash" + b.doing())
	w.dismiss(b)
}

// fails decides whether something goes wrong, one time in so many.
func (w *world) fails(oneIn int) bool { return !w.calm && w.IntN(oneIn) == 0 }

func (w *world) newID(prefix string) string {
	w.ids++
	return fmt.Sprint(prefix, w.ids)
}

func (w *world) stamp(e session.Entry, afterSeq int64, _ time.Time) session.Entry {
	w.now = w.now.Add(time.Second)
	e.Seq = afterSeq + 1
	e.Time = w.now
	if e.ID == "" {
		e.ID = w.newID("e")
	}
	return e
}

func (w *world) append(e session.Entry) {
	e.Seq = int64(len(w.log) + 1)
	w.log = append(w.log, e)
	w.head.Apply(e)
	if e.Type == session.ThreadCreated {
		w.seen["child"]++
	}
	if e.Type == session.AgentCompacted {
		w.seen[map[bool]string{true: "mask", false: "summary"}[bytes.HasPrefix(e.Private, []byte(`{"mask"`))]]++
	}
	w.trace = append(w.trace, "  "+e.ID+" "+e.Thread+" "+e.Type+" "+string(e.Body))
}

// commit is what [store.Store.Decide] promises.
func (w *world) commit(epoch int64, d store.Decision) error {
	behind := d.After != int64(len(w.log))
	switch {
	case epoch != w.epoch && w.flaw != noFence:
		w.note("append fenced")
		return store.ErrFenced
	case behind && (w.flaw != blindAppend || !d.Done):
		w.note("append behind")
		return store.ErrBehind
	}
	for _, e := range d.Entries {
		w.checkOver(e)
		w.checkBudget(e)
		w.checkScriptBudget(e)
		w.checkCleared(e)
		w.append(e)
	}
	if d.Snapshot != nil {
		w.snapshot = store.Snapshot{Seq: int64(len(w.log)), Time: w.now, Data: d.Snapshot}
	}
	if d.Done {
		w.needsBrain = false
		w.epoch++
	}
	return nil
}

func (w *world) note(what string) {
	w.seen[what]++
	w.trace = append(w.trace, what)
}

func (w *world) violate(format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
		w.trace = append(w.trace, "VIOLATION: "+w.violation)
	}
}
