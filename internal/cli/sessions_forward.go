package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/duplex"
)

func forwardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "forward SESSION LOCAL:REMOTE...", Short: "Forward local TCP ports into a session's sandbox",
		Long: `Forward TCP ports of 127.0.0.1 into a session's sandbox, until Ctrl-C.
One number stands for both ports, and a LOCAL of 0 picks a free one.`,
		Example: `  wakeful sessions forward last 5432
  wakeful sessions forward last 8080:3000 0:9229`,
	}
	hand := cmd.Flags().String("hand", wire.MainHand, "the `name` of the hand")
	return apiCommand(cmd, client.Sessions, func(ctx context.Context, c *client.Client, args []string) error {
		f := &portForwarder{Client: c, sessionID: args[0], hand: *hand}
		return f.run(ctx, args[1:])
	})
}

// A portForwarder relays local connections to one sandbox, each over a WebSocket of its own.
type portForwarder struct {
	*client.Client
	sessionID, hand string

	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

func (f *portForwarder) run(parent context.Context, pairs []string) error {
	if err := f.checkHand(parent); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(parent)
	f.stop = stop
	defer f.running.Wait()
	defer stop(nil)
	for _, pair := range pairs {
		if err := f.listen(ctx, pair); err != nil {
			return err
		}
	}
	<-ctx.Done()
	if parent.Err() != nil {
		return nil // Ctrl-C is the usual way to end
	}
	return context.Cause(ctx)
}

// checkHand finds a wrong name before the first connection does. It does not try the port,
// since some servers take only one connection.
func (f *portForwarder) checkHand(ctx context.Context) error {
	hands, err := client.SessionHands.Under(f.sessionID).All(ctx, f.Client)
	if err != nil {
		return err
	}
	for _, hand := range hands {
		if hand.Get("name").Str == f.hand {
			return nil
		}
	}
	return fmt.Errorf("session %s has no hand named %q; `wakeful sessions hands` lists them", f.sessionID, f.hand)
}

func (f *portForwarder) listen(ctx context.Context, pair string) error {
	local, remote, err := parsePortPair(pair)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: local})
	if err != nil {
		return fmt.Errorf("%w; choose another local port, or let 0:%d pick one", err, remote)
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	f.running.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				f.stop(err)
				return
			}
			f.running.Go(func() { f.relay(ctx, conn, remote) })
		}
	})
	address := listener.Addr().String()
	return f.Result(client.Fields{"address": address, "port": remote}, fmt.Sprintf("Forwarding %s to port %d of the sandbox.", address, remote))
}

func (f *portForwarder) relay(ctx context.Context, conn *net.TCPConn, port int) {
	socket, err := f.DialStream(ctx, fmt.Sprint(client.HandPath(f.sessionID, f.hand), "/ports/", port))
	if err != nil {
		f.report(ctx, port, err)
	} else {
		defer socket.Close()
		err = duplex.Join(ctx, socket, conn)
	}
	if err != nil {
		_ = conn.SetLinger(0) // a download that is cut short must not look complete
	}
	conn.Close()
}

// report says why a connection could not be made, and ends the command if none ever can be.
func (f *portForwarder) report(ctx context.Context, port int, err error) {
	switch client.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		f.stop(err)
	}
	if ctx.Err() == nil {
		f.Remark("Port %d: %v", port, client.Explain(err))
	}
}

func parsePortPair(pair string) (local, remote int, err error) {
	localText, remoteText, hasBoth := strings.Cut(pair, ":")
	if !hasBoth {
		remoteText = localText
	}
	local, localOK := parsePort(localText)
	remote, remoteOK := parsePort(remoteText)
	if !localOK || !remoteOK || remote == 0 {
		return 0, 0, errors.New(strconv.Quote(pair) + " is not LOCAL:REMOTE; give two ports up to 65535, as in 8080:3000")
	}
	return local, remote, nil
}

func parsePort(text string) (port int, ok bool) {
	number, err := strconv.ParseUint(text, 10, 16)
	return int(number), err == nil
}
