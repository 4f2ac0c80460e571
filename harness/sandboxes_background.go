package harness

import "slices"

// This file is about the calls that run while their thread goes on: those of scripts.

// setupSlot is for a lane's setup calls while a background call may have the shell. No model's call gets one so high.
const setupSlot = 1000

// slotOf returns the slot in which a call runs. A listing needs none, since it always comes from
// a caller of its own. With a slot, the guest would take it for a model's call and give it the model's notes.
func (ln *lane) slotOf(c *sandboxCall) int {
	if c.Setup != nil && ln.HadBackground {
		return setupSlot
	}
	return c.Slot
}

// hasCall reports whether a call has been started, and has no result.
func (s *Sandboxes) hasCall(thread, id string) bool {
	ln := s.ledger.findLane(thread)
	return ln != nil && ln.call(id) != nil
}

// isShellTaken reports whether a thread has started a call that must run alone.
func (s *Sandboxes) isShellTaken(thread string) bool {
	ln := s.ledger.findLane(thread)
	return ln != nil && slices.ContainsFunc(ln.Calls, func(c *sandboxCall) bool { return c.Background && !c.Parallel })
}

// stopCall is [Sandboxes.Interrupt] for one call.
func (s *Sandboxes) stopCall(thread, id string) {
	if s.hasCall(thread, id) {
		s.ledger.findLane(thread).call(id).interrupt()
	}
}
