package guest

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	"github.com/wakeful/wakeful/internal/guest/stdiomcp"
)

// mcpOutputTimeout bounds the transfer of one output.
const mcpOutputTimeout = time.Minute

func init() { streamServices[stdiomcp.Service] = openMCPOutput }

func openMCPOutput(d *daemon, params json.RawMessage) (func(net.Conn), error) {
	var receipt string
	if err := json.Unmarshal(params, &receipt); err != nil {
		return nil, err
	}
	output, kept := d.tools.MCPOutput(receipt)
	if !kept {
		return nil, errors.New("the sandbox no longer keeps it")
	}
	return func(stream net.Conn) {
		_ = writeFrames(stream, output) // a server that misses it asks again
	}, nil
}

// ReadMCPOutput returns the encoded [stdiomcp.Output] that a call gave a receipt for. It is not trusted.
func (l *Link) ReadMCPOutput(ctx context.Context, receipt string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, mcpOutputTimeout)
	defer cancel()
	stream, err := l.OpenStream(ctx, stdiomcp.Service, receipt)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	stopWatching := cutAtEnd(ctx, stream)
	defer stopWatching()
	return readFrame(stream, stdiomcp.MaxOutput)
}
