package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"time"
)

// serviceSetup takes a [Network] in a frame, since one may not fit in a header, and replies.
const serviceSetup = "setup"

func init() {
	streamServices[serviceSetup] = func(d *daemon, _ json.RawMessage) (func(net.Conn), error) {
		return d.serveSetup, nil
	}
}

func (d *daemon) serveSetup(stream net.Conn) {
	var network *Network
	err := readJSON(stream, maxPayload, &network)
	if err == nil {
		err = d.proxy.update(network)
	}
	var r reply
	if err != nil {
		r.Refusal = err.Error()
	}
	_ = writeFrames(stream, encode(r)) // a server that misses the reply asks again
}

// SendNetwork gives the guest the settings of [Link.SetNetwork] now, for processes that
// start without a call.
func (l *Link) SendNetwork(ctx context.Context) error {
	network := l.wanted.Load()
	if network == l.delivered.Load() {
		return nil
	}
	stream, err := l.OpenStream(ctx, serviceSetup, nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Unix(1, 0)) })
	defer stopWatching()

	var r reply
	err = writeFrames(stream, encode(*network))
	if err == nil {
		err = readJSON(stream, maxHeader, &r)
	}
	if err != nil {
		return fmt.Errorf("reach the sandbox's guest: %w", err)
	}
	if r.Refusal != "" {
		return fmt.Errorf("the sandbox's guest refused its network settings: %.300q", r.Refusal)
	}
	l.delivered.Store(network)
	return nil
}
