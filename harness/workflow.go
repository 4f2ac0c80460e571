package harness

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/workflows"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

// workflowRuns are a session's open workflow runs. This file folds entries into them,
// workflow_steps.go decides their next step, and workflow_calls.go answers the model's calls.
//
// A run's threads are members of the team, and take their turns like any other. Each is terminated
// as soon as it has answered, so all that a run keeps of its finished agents is their answers.
type workflowRuns struct {
	s *state `snapshot:"-"`

	Open []*workflowRun
}

// A workflowRun is one script, and the agents that it waits for.
type workflowRun struct {
	Plan     session.NewRun
	Deadline time.Time
	Script   runningScript

	Running  bool               // as clients were last told
	Held     bool               // by an interrupt, until the agent continues it
	HeldTold bool               // the agent has heard of that
	Result   *session.RunResult // set once it is to end, which waits for its threads to stop

	Queue   []workflows.Job // those that have no thread yet
	Threads int             // how many it has created
	Tally   workflows.Tally

	Phase      *session.PhaseChange // the one that is open
	NextPhases []string             // the ids of those that the script has begun since; "" stands for none
	LastPhase  string               // the last that it has begun
}

// runAnswer is the data of a [session.RunAnswered] entry.
type runAnswer struct {
	session.Run
	script.Answer
}

func (ws *workflowRuns) find(id string) *workflowRun {
	if i := slices.IndexFunc(ws.Open, func(r *workflowRun) bool { return r.Plan.RunID == id }); i >= 0 {
		return ws.Open[i]
	}
	return nil
}

func (ws *workflowRuns) threadsOf(r *workflowRun) (threads []*thread) {
	for _, t := range ws.s.Team.others() {
		if t.Task != nil && t.Task.RunID == r.Plan.RunID {
			threads = append(threads, t)
		}
	}
	return threads
}

func (ws *workflowRuns) anyRunning() bool {
	return slices.ContainsFunc(ws.Open, func(r *workflowRun) bool { return r.Running })
}

// awaitBudget reports whether only the budget keeps some run from going on.
func (ws *workflowRuns) awaitBudget() bool {
	return ws.s.Log.Capped() && slices.ContainsFunc(ws.Open, func(r *workflowRun) bool { return !r.Held })
}

// apply folds in the next entry. The team must fold it afterwards, since that forgets a terminated thread.
func (ws *workflowRuns) apply(e session.Entry) {
	switch e.Type {
	case session.RunCreated:
		ws.add(e)
	case session.RunRunning, session.RunIdle, session.RunEnded, session.PhaseStarted, session.PhaseEnded:
		ws.applyOwn(gjson.GetBytes(e.Body, "workflow_run_id").Str, e)
	case session.RunClosing, session.RunContinued, session.RunAnswered:
		ws.applyOwn(gjson.GetBytes(e.Private, "workflow_run_id").Str, e)
	case session.Forked:
		ws.Open = nil // a later step terminates any threads that they have left
	}
	if len(ws.Open) == 0 {
		return
	}
	switch e.Type {
	case session.ScriptAdvanced:
		ws.applyOwn(gjson.GetBytes(e.Private, "script").Str, e)
	case session.ThreadTerminated:
		ws.requeue(ws.s.thread(e.Thread))
	case session.Queued:
		if interrupt, ok := queuedInterrupt(e); ok && e.Thread == "" && interrupt.ThreadID == "" {
			ws.holdAll()
		}
	case session.Note:
		if r := ws.find(workflows.PausedRun(e)); r != nil {
			r.HeldTold = true
		}
	}
}

func (ws *workflowRuns) add(created session.Entry) {
	plan := wire.As[session.NewRun](created.Body)
	program := wire.As[workflows.Program](created.Private)
	if ws.find(plan.RunID) != nil {
		return
	}
	ws.Open = append(ws.Open, &workflowRun{
		Plan:     plan,
		Deadline: created.Time.Add(time.Duration(program.LifetimeSeconds) * time.Second),
		Script:   newScript(plan.RunID, script.Workflow, program.Script),
	})
}

// applyOwn folds in an entry that is about one run.
func (ws *workflowRuns) applyOwn(id string, e session.Entry) {
	r := ws.find(id)
	if r == nil {
		return
	}
	if ws.s.Log.Status != session.Idle {
		ws.s.Idling = true // the run may have been the session's last work
	}
	switch e.Type {
	case session.RunRunning, session.RunIdle:
		r.Running = e.Type == session.RunRunning
	case session.RunContinued:
		r.Held = false
	case session.ScriptAdvanced:
		ws.applyProgress(r, r.Script.apply(e))
	case session.RunAnswered:
		ws.applyAnswer(r, wire.As[runAnswer](e.Private).Answer)
	case session.PhaseStarted:
		r.Phase = new(wire.As[session.PhaseChange](e.Body))
		r.Phase.StartID = e.ID
		r.dropNextPhase(r.Phase.PhaseID)
	case session.PhaseEnded:
		r.Phase = nil
		r.dropNextPhase("")
	case session.RunClosing:
		ws.close(r, wire.As[session.RunEnd](e.Private).Result)
	case session.RunEnded:
		ws.applyEnd(r, e)
	}
}

func (r *workflowRun) dropNextPhase(id string) {
	if len(r.NextPhases) > 0 && r.NextPhases[0] == id {
		r.NextPhases = r.NextPhases[1:]
	}
}

func (ws *workflowRuns) applyProgress(r *workflowRun, progress *script.Progress) {
	r.Tally.Print(progress.Output)
	for _, request := range progress.Requests {
		if request.Name != script.Phase {
			r.Tally.Asked++
			r.Queue = append(r.Queue, workflows.Job{Number: r.Tally.Asked, Request: request.Number, Input: request.Input})
			continue
		}
		id := workflows.PhaseID(r.Plan.Phases, gjson.GetBytes(request.Input, "name").Str)
		if id != r.LastPhase {
			r.NextPhases = append(r.NextPhases, id)
			r.LastPhase = id
		}
	}
	switch {
	case r.Tally.Asked > workflows.MaxAgents:
		ws.close(r, workflows.TooManyAgents)
	case progress.End == nil:
	case progress.End.Error != "":
		ws.close(r, workflows.ScriptFailed)
	default:
		ws.close(r, session.RunResult{Type: session.RunCompleted})
	}
}

func (ws *workflowRuns) applyAnswer(r *workflowRun, answer script.Answer) {
	r.Script.answer(answer)
	if answer.Error != "" {
		r.Tally.Failed++
	} else {
		r.Tally.Answered++
	}
	if len(r.Queue) > 0 && r.Queue[0].Request == answer.Request { // it was refused a thread
		r.takeJob()
	}
	for _, t := range ws.threadsOf(r) {
		if t.Task.Job.Request == answer.Request {
			t.Task.Answered = true
		}
	}
}

func (r *workflowRun) takeJob() workflows.Job {
	job := r.Queue[0]
	r.Queue[0] = workflows.Job{} // so that its prompt can be freed
	r.Queue = r.Queue[1:]
	return job
}

// assign gives a run's new thread the job that is next in the queue.
func (ws *workflowRuns) assign(t *thread, runID string) {
	t.Task = &workflows.Task{RunID: runID}
	t.Conversation.Role = asRunAgent
	if r := ws.find(runID); r != nil && len(r.Queue) > 0 {
		r.Threads++
		t.Task.Job = r.takeJob()
		t.Conversation.ResultSchema = t.Task.Job.Schema()
	}
}

// requeue has a fresh thread try the job of one that has been terminated without an answer.
func (ws *workflowRuns) requeue(t *thread) {
	if t == nil || t.Task == nil || t.Task.Answered {
		return
	}
	if r := ws.find(t.Task.RunID); r != nil && r.Result == nil {
		job := t.Task.Job
		job.IsRetry = true
		r.Queue = slices.Insert(r.Queue, 0, job)
	}
}

// holdAll pauses every run, so that an interrupt stops all spending.
func (ws *workflowRuns) holdAll() {
	for _, r := range ws.Open {
		r.HeldTold = r.Held && r.HeldTold
		r.Held = true
		ws.halt(r)
	}
}

// close settles how a run ends. The first cause stands.
func (ws *workflowRuns) close(r *workflowRun, result session.RunResult) {
	if r.Result != nil {
		return
	}
	r.Result = &result
	r.Queue = nil
	ws.halt(r)
}

// halt ends the turns of a run's threads.
func (ws *workflowRuns) halt(r *workflowRun) {
	for _, t := range ws.threadsOf(r) {
		switch {
		case t.Phase == overBudget:
			t.rest(session.EndTurn) // or a higher budget would wake it
		case t.Inbox.interrupted():
		case t.inTurn() || len(t.Calls) > 0:
			t.receive(session.NewEvent(session.UserInterrupt, session.Interrupt{ThreadID: t.ID}))
		}
	}
}

// applyEnd forgets a run. Only an end that this harness has logged has a report, and leaves no threads.
func (ws *workflowRuns) applyEnd(r *workflowRun, e session.Entry) {
	ws.halt(r)
	ws.Open = slices.DeleteFunc(ws.Open, func(other *workflowRun) bool { return other == r })
	if report := (session.Entry{Type: session.Note, Private: e.Private}); workflows.IsReport(report) {
		ws.s.Team.primary().receive(report)
	}
}
