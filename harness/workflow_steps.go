package harness

import (
	"slices"

	"github.com/wakeful/wakeful/harness/internal/delegation"
	"github.com/wakeful/wakeful/harness/internal/workflows"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

// step says what the runs do next, apart from their threads' turns. While it has an action, the session is at work.
func (ws *workflowRuns) step() (all Step) {
	for _, t := range ws.s.Team.others() {
		if entries := ws.retire(t); len(entries) > 0 {
			return emit(entries...)
		}
	}
	for _, r := range ws.Open {
		step := ws.stepRun(r)
		if len(step.Emit) > 0 {
			return step
		}
		all.Do = append(all.Do, step.Do...)
	}
	return all
}

// isAtRest reports whether a thread is between turns, with nothing left to stop.
func (t *thread) isAtRest() bool { return t.Phase == idle && len(t.Inbox.Entries) == 0 }

// retire returns the entries that terminate a run's thread and pass on its answer, if that is due.
func (ws *workflowRuns) retire(t *thread) []session.Entry {
	if t.Task == nil || !t.isAtRest() {
		return nil
	}
	r := ws.find(t.Task.RunID)
	isWanted := r != nil && r.Result == nil
	if isWanted && !t.Task.Finished {
		return nil
	}
	termination := ws.s.Log.Termination(ws.s.Log.Thread(t.ID))
	if answer, final := t.Task.Answer(); isWanted && final {
		return []session.Entry{r.answered(answer), termination}
	}
	return []session.Entry{termination}
}

func (r *workflowRun) answered(answer script.Answer) session.Entry {
	return session.NewPrivate(session.RunAnswered, runAnswer{Run: r.Plan.Run, Answer: answer})
}

func (r *workflowRun) closing(result session.RunResult) session.Entry {
	return session.NewPrivate(session.RunClosing, session.RunEnd{Run: r.Plan.Run, Result: result})
}

func (ws *workflowRuns) stepRun(r *workflowRun) Step {
	threads := ws.threadsOf(r)
	isPaused := r.Held || ws.s.Log.Capped()
	switch {
	case len(r.NextPhases) > 0 && r.Phase != nil:
		return emit(session.NewEvent(session.PhaseEnded, r.Phase))
	case len(r.NextPhases) > 0:
		return emit(session.NewEvent(session.PhaseStarted, session.PhaseChange{Run: r.Plan.Run, PhaseID: r.NextPhases[0]}))
	case r.Result != nil && len(threads) > 0:
		return Step{} // they are being stopped
	case r.Result != nil:
		return emit(r.end()...)
	case !ws.s.Log.Updated.Before(r.Deadline):
		return emit(r.closing(workflows.TimedOut))
	case isPaused:
		return ws.stepPausing(r, threads)
	case !r.Running:
		return ws.atWork(emit(session.NewEvent(session.RunRunning, r.Plan.Run)))
	}
	if i := slices.IndexFunc(threads, (*thread).isAtRest); i >= 0 {
		t := threads[i]
		return t.own(emit(append(t.wake().Emit, prompt.Note("your work was paused. Go on with your task."))...))
	}
	if len(r.Queue) > 0 && len(threads) < workflows.MaxThreads {
		return ws.atWork(emit(ws.spawn(r)...))
	}
	return ws.atWork(r.Script.step())
}

// stepPausing idles a run once its threads have stopped. At the budget's cap its script still
// takes their answers, which costs nothing and may complete the run.
func (ws *workflowRuns) stepPausing(r *workflowRun, threads []*thread) Step {
	switch {
	case !r.Running:
		return Step{}
	case !r.Held && r.Script.isDue():
		return ws.atWork(r.Script.step())
	case slices.ContainsFunc(threads, (*thread).isActive):
		return Step{}
	}
	return emit(session.NewEvent(session.RunIdle, r.Plan.Run))
}

// atWork makes the session run ahead of a step that does something.
func (ws *workflowRuns) atWork(step Step) Step {
	if ws.s.Log.Status == session.Running || len(step.Emit)+len(step.Do) == 0 {
		return step
	}
	return emit(append([]session.Entry{session.NewEvent(session.StatusRunning, nil)}, step.Emit...)...)
}

// spawn returns the entries that start a thread on the first job in the queue, or that refuse the job.
func (ws *workflowRuns) spawn(r *workflowRun) []session.Entry {
	job := r.Queue[0]
	message, options, err := job.Read()
	if err != nil {
		return []session.Entry{r.answered(job.Fail(err.Error()))}
	}
	primary := ws.s.Team.primary()
	spawned, err := delegation.Coordinator{Agent: &primary.Conversation.Agent}.DefineForRun(options.Agent, job.Label(), options.System)
	if err != nil {
		return []session.Entry{r.answered(job.Fail(err.Error()))}
	}
	ref := session.Thread{ThreadID: workflows.ThreadID(r.Plan.RunID, r.Threads+1), AgentName: spawned.Agent.Name}
	created := session.NewEvent(session.ThreadCreated, session.NewThread{Thread: ref, WorkflowRunID: &r.Plan.RunID}).WithPrivate(spawned)
	start := inThread(ref.ThreadID, []session.Entry{
		session.NewEvent(session.ThreadRunning, ref),
		session.NewEvent(session.AgentReceived, session.MessageReceived{From: primary.Ref.ThreadID, Content: message}),
	})
	return append([]session.Entry{created}, start...)
}

// end returns the run's last events.
func (r *workflowRun) end() (entries []session.Entry) {
	if r.Phase != nil {
		entries = append(entries, session.NewEvent(session.PhaseEnded, r.Phase))
	}
	if r.Result.Error != nil {
		entries = append(entries, session.NewEvent(session.RunFailed, session.RunFailure{RunID: &r.Plan.RunID, Error: *r.Result.Error}))
	}
	ended := session.NewEvent(session.RunEnded, session.RunEnd{Run: r.Plan.Run, Result: *r.Result})
	ended.Private = workflows.Report(r.Plan, *r.Result, r.Script.End, r.Tally)
	return append(entries, ended)
}

func (r *workflowRun) timerID() string { return "lifetime " + r.Plan.RunID }

// timers returns the waits for the ends of the runs' lifetimes. An idle session has none, since they
// would keep its brain. [workflowRuns.stepRun] looks at the time when the session next wakes.
func (ws *workflowRuns) timers() (actions []Action) {
	for _, r := range ws.Open {
		if r.Result == nil && ws.s.Log.Status != session.Idle {
			actions = append(actions, Action{ID: r.timerID(), Wait: &Wait{Until: r.Deadline}})
		}
	}
	return actions
}

// record returns the entries for an outcome, if a run or the start of one waits for it.
func (ws *workflowRuns) record(o Outcome) []session.Entry {
	for _, r := range ws.Open {
		if r.Result != nil {
			continue
		}
		if o.ID == r.timerID() && o.Err == nil {
			return []session.Entry{r.closing(workflows.TimedOut)}
		}
		entries := r.Script.record(o)
		switch {
		case len(entries) == 0:
		case o.Err != nil:
			return append([]session.Entry{r.closing(workflows.ServerFailed)}, entries...)
		default:
			return entries
		}
	}
	return ws.recordStart(o)
}

// stepTask ends the turn of a run's thread once it has handed in a value, or asks for one that it owes.
func (t *thread) stepTask() (_ Step, due bool) {
	switch {
	case t.Task == nil || t.Conversation.ResultSchema == nil:
		return Step{}, false
	case t.Task.Value != nil:
		return t.finish(stop(session.EndTurn)), true
	case t.Task.Exhausted() != "":
		return emit(giveUp(t.Task.Exhausted())), true
	case !t.Turn.ReplyOwed:
		return emit(workflows.Reminder()), true
	}
	return Step{}, false
}

// dueNote returns a note if an interrupt has paused a run, and the primary thread has not heard of that.
func (ws *workflowRuns) dueNote(t *thread) (_ session.Entry, due bool) {
	for _, r := range ws.Open {
		if t.ID == "" && r.Held && !r.HeldTold && r.Result == nil {
			return workflows.PauseNote(r.Plan), true
		}
	}
	return session.Entry{}, false
}
