package harness

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/workflows"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// An inbox holds the input that a thread has yet to take up. The thread takes an entry
// up by appending it to the log, when no request or call is open.
type inbox struct {
	// Entries are in order of arrival. Those that other threads or outcomes have caused have no id yet.
	Entries []session.Entry

	// Parked is how many of them were waiting when retries ran out. They start no
	// turn by themselves, since it would fail in the same way.
	Parked int
}

// remove drops the entry that has just been taken up.
func (in *inbox) remove(taken session.Entry) {
	i := slices.IndexFunc(in.Entries, func(e session.Entry) bool { return e.ID == taken.ID })
	if i < 0 {
		i = slices.IndexFunc(in.Entries, func(e session.Entry) bool { return e.ID == "" && e.Type == taken.Type })
	}
	if i >= 0 {
		in.Entries = slices.Delete(in.Entries, i, i+1)
	}
}

// unread returns the entries that are not parked.
func (in *inbox) unread() []session.Entry { return in.Entries[min(in.Parked, len(in.Entries)):] }

// hasMail reports whether another thread or a workflow run has sent a message that is not parked.
func (in *inbox) hasMail() bool {
	return slices.ContainsFunc(in.unread(), func(e session.Entry) bool { return e.Type == session.AgentReceived || workflows.IsReport(e) })
}

func (in *inbox) interrupted() bool { return slices.ContainsFunc(in.Entries, isInterrupt) }

// upToInterrupt returns the entries as far as the first interrupt, including it.
func (in *inbox) upToInterrupt() []session.Entry {
	return slices.Clone(in.Entries[:slices.IndexFunc(in.Entries, isInterrupt)+1])
}

func isInterrupt(e session.Entry) bool { return e.Type == session.UserInterrupt }

// queuedInterrupt reads a [session.Queued] entry, and reports whether it holds an interrupt.
func queuedInterrupt(queued session.Entry) (session.Interrupt, bool) {
	if gjson.GetBytes(queued.Private, "type").Str != session.UserInterrupt {
		return session.Interrupt{}, false // without decoding a message, which may be large
	}
	event, ok := session.Unqueue(queued)
	return wire.As[session.Interrupt](event.Body), ok
}
