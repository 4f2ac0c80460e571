package dreams

import (
	"cmp"

	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func atWork(head *store.Head) bool { return head != nil && (head.Busy() || head.Operating()) }

// unsettled is [atWork], and also true while a checkpoint is still being taken.
func unsettled(head *store.Head) bool { return atWork(head) || head != nil && !head.Settled() }

// awaitSession completes a running dream whose session has finished its turn.
func (w *work) awaitSession() error {
	head, err := headOf(w.view(), w.seen.Dream)
	if err != nil {
		return err
	}
	if unsettled(head) {
		return cmp.Or(checkTime(w.seen), errLater)
	}
	w.saveSandbox()
	return w.commit(func(tx *store.Tx, job *store.DreamJob) error {
		if err := checkSources(tx.View, job); err != nil {
			return err
		}
		if err := release(tx, job); err != nil {
			return err
		}
		if err := checkFinished(tx.View, job.Dream); err != nil {
			return err
		}
		return w.end(tx, job, wire.DreamCompleted, nil)
	})
}

// saveSandbox stores the memories that the session's background jobs have written.
func (w *work) saveSandbox() {
	if id := w.seen.SessionID; id != nil {
		sessions.SaveBeforeArchive(w.ctx, sessions.Ref{Store: w.db, Tenant: w.Tenant, ID: *id})
	}
}

// checkFinished fails a dream whose session has stopped without finishing its turn.
func checkFinished(v store.View, d *wire.Dream) error {
	id := *d.SessionID
	idles, err := v.Entries(id, session.Query{Types: []string{session.StatusIdle}, Last: 1})
	if err != nil {
		return err
	}
	if len(idles) == 0 {
		return failure(internalError, "the dream's session %s was deleted before the dream had finished", id)
	}
	// An interrupted turn goes idle with end_turn too.
	interrupts, err := v.CountEntries(id, session.Query{Types: []string{session.UserInterrupt}, Before: idles[0].Seq})
	if err != nil {
		return err
	}
	if interrupts > 0 {
		return failure(internalError, "the dream's session %s was interrupted; to stop a dream, cancel it", id)
	}
	reason := wire.As[session.Stop](idles[0].Body).Reason.Type
	switch reason {
	case session.EndTurn:
		return nil
	case session.BudgetReached:
		return failure(overBudget, "the dream's session %s reached its budget; give a dream fewer sessions, or raise its session's budget while it runs", id)
	}
	detail := "its events say more"
	errorEvents, err := v.Entries(id, session.Query{Types: []string{session.Error}, Last: 1})
	if err != nil {
		return err
	}
	if len(errorEvents) > 0 && reason == session.RetriesExhausted {
		detail = wire.As[session.ErrorEvent](errorEvents[0].Body).Error.Message
	}
	return failure(internalError, "the dream's session %s stopped with %s: %.1000s", id, reason, detail)
}

// fail ends the dream as failed, unless it has ended.
func (w *work) fail(cause *wire.DreamError) error {
	return w.commit(func(tx *store.Tx, job *store.DreamJob) error {
		if job.Ended() {
			return errLater
		}
		return w.end(tx, job, wire.DreamFailed, cause)
	})
}

// end gives a dream its final status, and interrupts its session if that is at work.
func (sv *Service) end(tx *store.Tx, job *store.DreamJob, status string, cause *wire.DreamError) error {
	if err := refreshUsage(tx.View, job.Dream); err != nil {
		return err
	}
	job.Status = status
	job.Error = cause
	job.EndedAt = new(resource.Now())
	return sv.interrupt(tx, job)
}

func needsInterrupt(head *store.Head) bool { return atWork(head) && head.State.Interrupt() < 0 }

func (sv *Service) interrupt(tx *store.Tx, job *store.DreamJob) error {
	head, err := headOf(tx.View, job.Dream)
	if err != nil || !needsInterrupt(head) {
		return err
	}
	if err := tx.DropHold(head.ID); err != nil { // in a restored copy, no brain would see the interrupt
		return err
	}
	_, err = sv.Sessions.Input.Send(tx, head, "events", []wire.Input{{Type: session.UserInterrupt}})
	return err
}

// cleanUp takes the next step of a dream that has ended.
func (w *work) cleanUp() error {
	if !w.seen.Active && w.seen.DeletedInput != "" {
		return w.commit(deleteSession)
	}
	if !w.seen.Active {
		return errLater
	}
	head, err := headOf(w.view(), w.seen.Dream)
	switch {
	case err != nil:
		return err
	case needsInterrupt(head): // a client has sent it more work
		return cmp.Or(w.commit(w.interrupt), errLater)
	case unsettled(head):
		return errLater
	}
	w.saveSandbox()
	return w.commit(release)
}

// release drops a dream's transcripts and its sandbox, archives its session and frees its store.
// It fails with [errLater] if the session has not settled.
func release(tx *store.Tx, job *store.DreamJob) error {
	if job.SessionID != nil {
		if err := tx.Lock(*job.SessionID); err != nil {
			return err
		}
	}
	for n := range job.Progress.Transcripts {
		if err := tx.DropTranscript(transcriptID(job.ID, n)); err != nil {
			return err
		}
	}
	job.Active = false
	head, err := headOf(tx.View, job.Dream)
	switch {
	case err != nil:
		return err
	case head == nil:
		return tx.ForgetDreamInputs(job.ID)
	case unsettled(head):
		return errLater
	}
	if err := refreshUsage(tx.View, job.Dream); err != nil {
		return err
	}
	if err := unmountTranscripts(tx, head, job); err != nil {
		return err
	}
	if _, err := sessions.Archive(tx, head.ID); err != nil {
		return err
	}
	// An archive only stops the sandbox, whose folder has the transcripts too.
	return tx.Doom(head, store.Destroy)
}

// unmountTranscripts keeps a fork or an export of the session from looking for files that are gone.
func unmountTranscripts(tx *store.Tx, head *store.Head, job *store.DreamJob) error {
	var change wire.Remounted
	for _, sessionID := range job.InputSessionIDs() {
		change.Removed = append(change.Removed, transcriptPath(sessionID))
	}
	if _, err := tx.Append(head, session.NewPrivate(session.Remounted, change)); err != nil {
		return err
	}
	return tx.UpdateSession(head, func(s *wire.Session) { s.Resources = change.Apply(s.Resources) })
}

// deleteSession deletes a dream's session once an input session has been deleted, because
// its log holds what the model read of that session's transcript.
func deleteSession(tx *store.Tx, job *store.DreamJob) error {
	if job.SessionID != nil {
		if err := tx.Lock(*job.SessionID); err != nil {
			return err
		}
	}
	head, err := headOf(tx.View, job.Dream)
	if head != nil && err == nil {
		err = tx.DeleteSession(head)
	}
	if err != nil {
		return err
	}
	return tx.ForgetDreamInputs(job.ID)
}
