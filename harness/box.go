package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxSandboxFailures in a row, for each hand that a thread has, end its turn.
const maxSandboxFailures = 3

const shellIsLost = "The shell's directory and variables and all background processes are gone."

// A box follows one hand's sandbox.
type box struct {
	wire.Hand
	instance Instance // its ID is empty while there is none
	stopped  string   // the id of the last instance that the server stopped
	saves    saves
	oversize string // said with every result, until a checkpoint succeeds
}

func (b *box) isMain() bool { return b.Name == wire.MainHand }

// news is what a thread has yet to hear of a sandbox.
type news struct {
	forked    bool
	swapped   bool
	restarted bool
	rebuilt   bool
	lostCalls int // those whose changes the rebuilt workspace lacks
}

// A place is the private data of a result that a sandbox gave.
type place struct {
	Sandbox  string `json:"sandbox,omitempty"`
	Instance string `json:"instance"`

	Workspace wire.WorkspaceEffect `json:"workspace,omitempty"`
}

// sandboxStart is the data of a [session.SandboxStarted] entry.
type sandboxStart struct {
	Instance
	Sandbox string `json:"sandbox,omitempty"`
	Call    string `json:"call,omitempty"` // found this instance in place of its own, and was not sent
}

// sandboxFailure is the data of a [session.SandboxFailed] entry.
type sandboxFailure struct {
	Sandbox string `json:"sandbox,omitempty"`
	Cause   string `json:"cause"`
	Lost    string `json:"lost,omitempty"` // the instance that is gone
	Sent    bool   `json:"sent,omitempty"` // a call may have run on it

	Unseen bool `json:"unseen,omitempty"` // that was a chore, so no result tells the model

	// Replaced says that a brain which took over found another instance, in good order. That
	// is no sign of failing sandboxes: a rolling restart can move a session once for each node.
	Replaced bool `json:"replaced,omitempty"`
}

func (s *state) box(sandbox string) *box {
	if i := slices.IndexFunc(s.boxes, func(b *box) bool { return b.Sandbox == sandbox }); i >= 0 {
		return s.boxes[i]
	}
	return nil
}

// boxOf returns the one that an entry tells of, unless that is detached.
func (s *state) boxOf(e session.Entry) *box { return s.box(wire.As[place](e.Private).Sandbox) }

// current reports whether an instance is still its sandbox's.
func (s *state) current(at place) bool {
	b := s.box(at.Sandbox)
	return b != nil && b.instance.ID == at.Instance
}

func (s *state) applyBox(e session.Entry) {
	switch e.Type {
	case session.Created, session.Forked:
		s.boxes = nil
		s.followHands(e)
	case session.HandAttached, session.HandDetached:
		s.followHands(e)
	case session.SandboxStarted, session.SandboxStopped, session.SandboxFailed, session.AgentToolResult, session.OperatorResult:
		if b, t := s.boxOf(e), s.thread(e.Thread); b != nil && t != nil {
			b.apply(e, t)
		}
	}
}

func (s *state) followHands(e session.Entry) {
	var boxes []*box
	for _, h := range s.log.Hands {
		b := s.box(h.Sandbox)
		if b != nil && b.FromSessionID != h.FromSessionID {
			for _, t := range s.workers() {
				t.news[b.Sandbox] = news{swapped: b.instance != Instance{}}
			}
		}
		if b == nil || b.Hand != h {
			b = &box{Hand: h, saves: saves{since: e.Time}}
		}
		boxes = append(boxes, b)
	}
	s.boxes = boxes
	for _, t := range s.threads {
		t.checkPrefix = true
	}
}

// apply folds in what one thread has learnt of the sandbox.
func (b *box) apply(e session.Entry, t *thread) {
	switch e.Type {
	case session.SandboxStarted:
		start := wire.As[sandboxStart](e.Private)
		b.replace(start.Instance, t.s)
		if c := t.call(start.Call); c != nil {
			c.aim = ""
			c.sent = false
			c.inherited = false
		}
	case session.SandboxStopped:
		b.stopped = cmp.Or(b.instance.ID, b.stopped)
		b.replace(Instance{Files: b.instance.Files}, t.s)
	case session.SandboxFailed:
		failure := wire.As[sandboxFailure](e.Private)
		if failure.Lost != "" && failure.Lost == b.instance.ID {
			b.replace(Instance{Files: b.instance.Files}, t.s)
		}
		if failure.Lost != "" {
			t.hear(b, func(n *news) { n.restarted = failure.Unseen })
		}
		if failure.Sent {
			b.saves.used(e, wire.SaveDeferred, t.s.turns) // or the save would start the failing sandbox again
		}
		if !failure.Replaced {
			t.turn.sandboxFailures++
			t.turn.lastFailure = failure.Cause
		}
	default:
		at := wire.As[place](e.Private)
		if at.Instance == "" {
			return
		}
		b.saves.used(e, at.Workspace, t.s.turns)
		if at.Instance != b.instance.ID {
			// It ran on an instance that another thread has since found replaced.
			if t.news[b.Sandbox].rebuilt {
				t.hear(b, func(n *news) { n.lostCalls++ })
			}
			return
		}
		delete(t.news, b.Sandbox)
		t.uncloned = nil
		t.unwritten = nil
		t.turn.sandboxFailures = 0
	}
}

// replace notes another instance, or that there is none.
func (b *box) replace(next Instance, s *state) {
	restarted := b.instance.ID != "" && b.instance.ID != next.ID
	rebuilt := b.instance.Files != "" && b.instance.Files != next.Files
	for _, t := range s.workers() {
		t.hear(b, func(n *news) {
			n.restarted = n.restarted || restarted
			if rebuilt {
				n.rebuilt = true
				n.lostCalls += b.saves.unsaved
			}
		})
	}
	b.instance = next
	if rebuilt {
		b.saves.unsaved = 0
		b.saves.pending.covered = 0
	}
	if rebuilt && b.Name == wire.MainHand {
		s.repos.missing = s.repos.all
		s.repos.tried = false
	}
}

func (t *thread) hear(b *box, change func(*news)) {
	n := t.news[b.Sandbox]
	change(&n)
	t.news[b.Sandbox] = n
}

// notes returns what the model must hear along with a call's result.
func (n news) notes(b *box) (notes []model.Block) {
	const rebuilt = "the sandbox's files were lost before this call, and the workspace was rebuilt from its last checkpoint, if it had one."
	const outside = " Files outside the workspace are gone. " + shellIsLost
	switch {
	case n.rebuilt && n.lostCalls > 0:
		notes = append(notes, modeltext.Aside(fmt.Sprintf("%s It lacks any changes made by the last %d call(s).%s", rebuilt, n.lostCalls, outside)))
	case n.rebuilt:
		notes = append(notes, modeltext.Aside(rebuilt+" It holds the changes of all earlier calls, but not what background jobs wrote since."+outside))
	case n.swapped:
		notes = append(notes, modeltext.Aside("this hand is another sandbox than it was, with other files, because one that was shared has been lent or taken back. "+shellIsLost))
	case n.forked:
		notes = append(notes, modeltext.Aside("this session is a fork, and its sandbox is new. The workspace is as it was at the point of the fork."+outside))
	case n.restarted:
		notes = append(notes, modeltext.Aside("the sandbox was restarted before this call. Its files are kept. "+shellIsLost))
	}
	if b.oversize != "" {
		notes = append(notes, modeltext.Aside("your work is not being saved, because the last checkpoint found that "+b.oversize+". Remove files that you do not need."))
	}
	return notes
}
