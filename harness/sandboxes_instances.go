package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const shellIsLost = "The shell's directory and variables and all background processes are gone."

// A box follows one hand's sandbox.
type box struct {
	Hand     wire.Hand
	Instance Instance // its ID is empty while there is none
	Stopped  string   // the id of the last instance that the server stopped
	Saves    saves
	Oversize string // why the workdir is too large to save; every result says so until a checkpoint succeeds
}

func (b *box) isMain() bool { return b.Hand.Name == wire.MainHand }

// news is what a thread has yet to hear of a sandbox.
type news struct {
	Forked    bool
	Swapped   bool // a shared sandbox has been lent or taken back
	Restarted bool
	Rebuilt   bool // from a checkpoint
	LostCalls int  // those whose changes the rebuilt workdir lacks
}

// An origin is the private data of a result that a sandbox gave.
type origin struct {
	Sandbox  string `json:"sandbox,omitempty"`
	Instance string `json:"instance"`

	Workdir wire.WorkdirEffect `json:"workspace,omitempty"`
}

// sandboxStart is the data of a [session.SandboxStarted] entry.
type sandboxStart struct {
	Instance
	Sandbox string `json:"sandbox,omitempty"`
	Call    string `json:"call,omitempty"` // the call that found this instance, and was not sent
}

// sandboxFailure is the data of a [session.SandboxFailed] entry.
type sandboxFailure struct {
	Sandbox string `json:"sandbox,omitempty"`
	Cause   string `json:"cause"`
	Lost    string `json:"lost,omitempty"` // the instance that is gone
	Sent    bool   `json:"sent,omitempty"` // a call may have run on it

	Unseen bool `json:"unseen,omitempty"` // that was a setup call, so no result tells the model

	// Replaced says that a brain which took over found another instance, in good order. That
	// is no sign of failing sandboxes: a rolling restart can move a session once for each node.
	Replaced bool `json:"replaced,omitempty"`
}

func (l *ledger) box(sandbox string) *box {
	if i := slices.IndexFunc(l.Boxes, func(b *box) bool { return b.Hand.Sandbox == sandbox }); i >= 0 {
		return l.Boxes[i]
	}
	return nil
}

// boxOf returns the box that an entry is about, or nil if its hand is detached.
func (l *ledger) boxOf(e session.Entry) *box {
	return l.box(gjson.GetBytes(e.Private, "sandbox").Str)
}

// applyHands keeps one box for each hand.
func (l *ledger) applyHands(e session.Entry) {
	if !changesHands(e) {
		return
	}
	if e.Type == session.Created || e.Type == session.Forked {
		l.Boxes = nil
	}
	l.Hands.Apply(e)
	var boxes []*box
	for _, hand := range l.Hands.Hands {
		b := l.box(hand.Sandbox)
		if b != nil && b.Hand.FromSessionID != hand.FromSessionID {
			for _, ln := range l.Lanes {
				ln.News[hand.Sandbox] = news{Swapped: b.Instance != Instance{}}
			}
		}
		if b == nil || b.Hand != hand {
			b = &box{Hand: hand, Saves: saves{Since: e.Time}}
		}
		boxes = append(boxes, b)
	}
	l.Boxes = boxes
}

func changesHands(e session.Entry) bool {
	return e.Type == session.Created || e.Type == session.Forked || e.Type == session.HandAttached || e.Type == session.HandDetached
}

// applyInstances folds in what one thread has learnt of a sandbox.
func (l *ledger) applyInstances(e session.Entry) {
	var apply func(*box, *lane, session.Entry)
	switch e.Type {
	case session.SandboxStarted:
		apply = l.applyStart
	case session.SandboxStopped:
		apply = l.applyStop
	case session.SandboxFailed:
		apply = l.applyFailure
	case session.AgentToolResult, session.AgentMCPToolResult, session.OperatorResult, session.ProgramResult:
		apply = l.applyResult
	default:
		return
	}
	b := l.boxOf(e)
	ln := l.findLane(e.Thread)
	if b != nil && ln != nil {
		apply(b, ln, e)
	}
}

func (l *ledger) applyStart(b *box, ln *lane, e session.Entry) {
	start := wire.As[sandboxStart](e.Private)
	l.replaceInstance(b, start.Instance)
	if c := ln.call(start.Call); c != nil {
		c.Target = ""
		c.MaybeSent = false
		c.Inherited = false
	}
}

func (l *ledger) applyStop(b *box, _ *lane, _ session.Entry) {
	b.Stopped = cmp.Or(b.Instance.ID, b.Stopped)
	l.replaceInstance(b, Instance{Files: b.Instance.Files})
}

func (l *ledger) applyFailure(b *box, ln *lane, e session.Entry) {
	failure := wire.As[sandboxFailure](e.Private)
	if failure.Lost != "" {
		if failure.Lost == b.Instance.ID {
			l.replaceInstance(b, Instance{Files: b.Instance.Files})
		}
		ln.updateNews(b, func(n *news) { n.Restarted = failure.Unseen })
	}
	if failure.Sent {
		b.Saves.used(e, wire.SaveDeferred, l.Turns) // a save now would start the failing sandbox again
	}
	if !failure.Replaced {
		ln.Failures++
		ln.LastFailure = failure.Cause
	}
}

func (l *ledger) applyResult(b *box, ln *lane, e session.Entry) {
	from := wire.As[origin](e.Private)
	if from.Instance == "" {
		return
	}
	b.Saves.used(e, from.Workdir, l.Turns)
	if from.Instance != b.Instance.ID {
		// The call ran on an instance that another thread has since found replaced.
		if ln.News[b.Hand.Sandbox].Rebuilt {
			ln.updateNews(b, func(n *news) { n.LostCalls++ })
		}
		return
	}
	delete(ln.News, b.Hand.Sandbox)
	ln.CloneNotes = nil
	ln.SpillNotes = nil
	ln.Failures = 0
}

// replaceInstance notes a sandbox's next instance, or that it has none.
func (l *ledger) replaceInstance(b *box, next Instance) {
	restarted := b.Instance.ID != "" && b.Instance.ID != next.ID
	rebuilt := b.Instance.Files != "" && b.Instance.Files != next.Files
	b.Instance = next
	for _, ln := range l.Lanes {
		ln.updateNews(b, func(n *news) {
			n.Restarted = n.Restarted || restarted
			if rebuilt {
				n.Rebuilt = true
				n.LostCalls += b.Saves.Unsaved
			}
		})
	}
	if !rebuilt {
		return
	}
	b.Saves.Unsaved = 0
	b.Saves.Pending.Covered = 0
	if b.isMain() {
		l.Project.cloneAgain()
	}
}

func (ln *lane) updateNews(b *box, change func(*news)) {
	n := ln.News[b.Hand.Sandbox]
	change(&n)
	ln.News[b.Hand.Sandbox] = n
}

// notes returns what the model must hear along with a call's result.
func (n news) notes(b *box) (notes []model.Block) {
	const rebuilt = "the sandbox's files were lost before this call, and the workspace was rebuilt from its last checkpoint, if it had one."
	const outside = " Files outside the workspace are gone, except what the checkpoint holds of the home folder. " + shellIsLost
	switch {
	case n.Rebuilt && n.LostCalls > 0:
		notes = append(notes, modeltext.Aside(fmt.Sprintf("%s It lacks any changes made by the last %d call(s).%s", rebuilt, n.LostCalls, outside)))
	case n.Rebuilt:
		notes = append(notes, modeltext.Aside(rebuilt+" It holds the changes of all earlier calls, but not what background jobs wrote since."+outside))
	case n.Swapped:
		notes = append(notes, modeltext.Aside("this hand is another sandbox than it was, with other files, because one that was shared has been lent or taken back. "+shellIsLost))
	case n.Forked:
		notes = append(notes, modeltext.Aside("this session is a fork, and its sandbox is new. The workspace is as it was at the point of the fork."+outside))
	case n.Restarted:
		notes = append(notes, modeltext.Aside("the sandbox was restarted before this call. Its files are kept. "+shellIsLost))
	}
	if b.Oversize != "" {
		notes = append(notes, modeltext.Aside("your work is not being saved, because the last checkpoint found that "+b.Oversize+". Remove files that you do not need."))
	}
	return notes
}
