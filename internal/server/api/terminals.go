package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/wakeful/wakeful/internal/format/tty"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/service/terminals"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/duplex"
	"github.com/wakeful/wakeful/session"
)

const (
	maxTerminalCommand = 8 << 10
	maxTerminalSide    = 10000 // rows or columns

	// terminalIdleLimit keeps a forgotten terminal from holding its sandbox for ever.
	terminalIdleLimit = time.Hour
	// farewellLimit is how long a client has to take a terminal's last frame.
	farewellLimit = 30 * time.Second
)

var terminalType = regexp.MustCompile(`^[\w.+-]{1,64}$`)

// Why a terminal ends without an exit status.
var (
	errClientLeft   = errors.New("the client left")
	errTerminalIdle = errors.New("the terminal showed nothing for an hour")
	errUnrecorded   = errors.New("the session's log could not be written")
	errSandboxGone  = errors.New("the connection to the sandbox has ended")
)

func terminalParams(q *query) (guest.TerminalParams, error) {
	params := guest.TerminalParams{
		Term:    cmp.Or(q.text("term"), "xterm-256color"),
		Size:    tty.Size{Rows: uint16(q.number("rows", 24, maxTerminalSide)), Columns: uint16(q.number("columns", 80, maxTerminalSide))},
		Command: q.text("command"),
	}
	if !terminalType.MatchString(params.Term) {
		q.reject("term", "must be the name of a terminal, such as xterm-256color")
	}
	if len(params.Command) > maxTerminalCommand {
		q.reject("command", "is over the limit of %d bytes; copy a script in, and run that", maxTerminalCommand)
	}
	return params, q.done()
}

// openTerminal serves a terminal as a WebSocket that carries the frames of package tty. The
// log tells of the terminal before it starts, and of its end before the client hears of that.
func (a *api) openTerminal(w http.ResponseWriter, r *request) error {
	params, err := terminalParams(parseQuery(r))
	if err != nil {
		return err
	}
	if _, err := r.head(); err != nil {
		return err
	}
	if err := checkUpgrade(r); err != nil {
		return err
	}
	opened := wire.TerminalOpened{Hand: r.PathValue("name"), KeyID: r.caller().ID, Command: params.Command}
	record, err := terminals.Open(r.Context(), a.Store, r.tenant, r.id(), opened)
	if err != nil {
		return err
	}
	closeRecord := func(end tty.End) {
		if err := record.Close(r.Context(), end.Status, end.Reason); err != nil {
			a.Log.Warn("the end of a terminal is not on the record", "session", r.id(), "error", err)
		}
	}

	stream, err := a.openGuestStream(r, guest.TerminalService, params)
	if err != nil {
		closeRecord(tty.End{Reason: "the terminal could not be opened"})
		return err
	}
	defer stream.Close()
	ws, err := websocket.Accept(w, r.Request, nil)
	if err != nil {
		closeRecord(tty.End{Reason: "the WebSocket's handshake failed"})
		return nil // Accept has replied
	}
	socket := duplex.Over(ws)
	defer socket.Close()

	ctx, cancel := a.untilClosing(r)
	defer cancel()
	end := a.relayTerminal(ctx, socket, stream, record)
	stream.Close()
	closeRecord(end)

	giveUp := time.AfterFunc(farewellLimit, func() { socket.Close() })
	defer giveUp.Stop()
	if tty.WriteJSON(socket, tty.Exit, end) == nil {
		_ = socket.CloseWrite() // the client may have left
	}
	return nil
}

// relayTerminal joins a client to a guest's terminal until either ends.
func (a *api) relayTerminal(ctx context.Context, socket *duplex.Socket, stream net.Conn, record *terminals.Recorder) tty.End {
	ctx, stop := context.WithCancelCause(ctx)
	var recording sync.WaitGroup
	defer recording.Wait()
	defer stop(nil)
	recording.Go(func() {
		if err := record.Run(ctx); err != nil {
			a.Log.Warn("a terminal could not be recorded", "error", err)
			stop(errUnrecorded)
		}
	})
	go func() {
		// The guest reads the client's frames itself. If it has stopped reading, its output says why.
		_, _ = io.Copy(stream, socket)
		_, _ = io.Copy(io.Discard, socket)
		<-socket.Gone()
		stop(errClientLeft)
	}()
	idle := time.AfterFunc(terminalIdleLimit, func() { stop(errTerminalIdle) })
	defer idle.Stop()

	ended := make(chan tty.End, 1)
	go func() {
		ended <- relayOutput(socket, stream, func(output []byte) {
			idle.Reset(terminalIdleLimit)
			_, _ = record.Write(output) // it cannot fail
		})
	}()
	select {
	case end := <-ended:
		if end.Status != nil || ctx.Err() == nil {
			return end
		}
	case <-ctx.Done():
	}
	return tty.End{Reason: context.Cause(ctx).Error()}
}

// relayOutput passes on a guest's frames up to the last one, which it checks and returns.
func relayOutput(client io.Writer, stream io.Reader, shown func([]byte)) tty.End {
	for {
		frame, err := tty.Read(stream)
		if err != nil {
			return tty.End{Reason: errSandboxGone.Error()}
		}
		if frame.Kind != tty.Output {
			return checkedEnd(frame)
		}
		if len(frame.Body) > 0 {
			shown(frame.Body)
		}
		if err := tty.Write(client, tty.Output, frame.Body); err != nil {
			return tty.End{Reason: errClientLeft.Error()}
		}
	}
}

func checkedEnd(frame tty.Frame) tty.End {
	var end tty.End
	readable := frame.Kind == tty.Exit && json.Unmarshal(frame.Body, &end) == nil
	switch {
	case readable && end.Status == nil && end.Reason != "":
		return tty.End{Reason: fmt.Sprintf("%.500s", end.Reason)}
	case readable && end.Status != nil && *end.Status >= 0 && *end.Status <= 255:
		return tty.End{Status: end.Status}
	}
	return tty.End{Reason: "the sandbox sent a frame that is not valid"}
}

func listTerminals(r *request, q *query) (page wire.Page[*wire.Terminal], err error) {
	place := q.page("terminal"+r.id(), true)
	limit := q.number("limit", 20, 100)
	if err := q.done(); err != nil {
		return page, err
	}
	if _, err := r.head(); err != nil {
		return page, err
	}
	opened, err := r.view().Entries(r.id(), session.Query{Types: []string{session.TerminalOpened}, Before: place.Seq, Desc: true, Limit: limit + 1, MaxBytes: maxPageBytes})
	if err != nil {
		return page, err
	}
	size := 0
	for _, e := range opened {
		size += len(e.Private)
	}
	if len(opened) > limit || size >= maxPageBytes {
		opened = opened[:min(len(opened), limit)]
		place.Seq = opened[len(opened)-1].Seq
		page.NextPage = place.token()
	}
	page.Data, err = terminals.Show(r.view(), r.id(), opened)
	return page, err
}

func (a *api) downloadTerminal(w http.ResponseWriter, r *request) error {
	if err := parseQuery(r).done(); err != nil {
		return err
	}
	if _, err := r.head(); err != nil {
		return err
	}
	opened, err := terminals.Find(r.view(), r.id(), r.PathValue("terminal"))
	if err != nil {
		return err
	}
	offerDownload(w, "application/octet-stream", opened.ID+".txt")
	// The download's own hold covers the one page that is in memory at a time.
	view := r.store.View(fair.WithHold(r.Context(), nil), r.tenant)
	if err := terminals.WriteOutput(paced{w, r}, view, r.id(), opened); err != nil {
		a.abort(w, r, err)
	}
	return nil
}
