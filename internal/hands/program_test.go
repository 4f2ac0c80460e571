package hands

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
)

func TestAnExchangeOutlivesItsLinkButNotItsInstance(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	a := newTurn(t, newPool(t, 1))
	instance := a.start().ID
	a.succeeds("mkfifo heard gate")
	script := "read line; echo >heard; read <gate; echo $line; read; echo >heard; read; kill $PPID; sleep 600"
	call := sandbox.Call{ID: "start", Name: program.Tool, Session: a.lease.Session, Input: wire.JSON(program.Input{Script: script})}
	_, result, err := a.Execute(ctx, on(instance, call))
	var started program.Output
	if err != nil || result == nil || json.Unmarshal([]byte(result.Content[0].Text), &started) != nil {
		t.Fatalf("got %+v, %v", result, err)
	}

	e := program.Exchange{Process: started.Process}
	var batch program.Batch
	done := make(chan error, 1)
	send := func(ctx context.Context, line string) {
		e.Sends = append(e.Sends, program.Send{Seq: int64(len(e.Sends) + 1), Line: line})
		go func() {
			var err error
			batch, err = a.Exchange(ctx, instance, e)
			done <- err
		}()
	}

	send(ctx, "hello")
	a.succeeds("cat heard")
	h := a.use("")
	h.slot.currentHand(ctx).Close()
	h.done()
	a.succeeds("echo >gate")
	if err := <-done; err != nil || len(batch.Items) != 1 || batch.Items[0].Line != "hello" {
		t.Fatalf("over a broken link, got %+v, %v", batch, err)
	}

	e.After = 1
	abandoned, abandon := context.WithCancel(ctx)
	send(abandoned, "wait")
	a.succeeds("cat heard")
	abandon()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatalf("an abandoned exchange gave %v", err)
	}

	send(ctx, "end the guest")
	if err := <-done; ctx.Err() != nil || err == nil && !batch.Gone {
		t.Fatalf("with the guest ended, got %+v, %v", batch, err)
	}
	if batch, err := a.Exchange(ctx, instance, e); err != nil || !batch.Gone {
		t.Fatalf("from the next instance, got %+v, %v", batch, err)
	}
}
