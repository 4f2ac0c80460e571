package docker

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/url"
)

// exec starts a program in a container, and returns its input and output.
func (e *engine) exec(ctx context.Context, container string, spec object) (_ net.Conn, err error) {
	var created struct{ ID string }
	spec["AttachStdin"] = true
	spec["AttachStdout"] = true
	if err := e.call(ctx, http.MethodPost, "/containers/"+container+"/exec", spec, &created); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	req, err := e.request(ctx, http.MethodPost, "/exec/"+url.PathEscape(created.ID)+"/start", object{})
	if err != nil {
		return nil, err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", "tcp")
	conn, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	spare := context.AfterFunc(ctx, func() { conn.Close() })
	in := bufio.NewReader(conn)
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(in, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusalOf(resp)
	}
	spare()
	return execConn{conn, &unframed{from: in}}, nil
}

type execConn struct {
	net.Conn
	output io.Reader
}

func (c execConn) Read(p []byte) (int, error) { return c.output.Read(p) }

// unframed reads a container's output. The engine sends each piece behind eight
// bytes: the stream that it is of, three zeros and its length.
type unframed struct {
	from io.Reader
	left int64 // of the present piece
}

func (u *unframed) Read(p []byte) (int, error) {
	for u.left == 0 {
		var head [8]byte
		if _, err := io.ReadFull(u.from, head[:]); err != nil {
			return 0, err
		}
		u.left = int64(binary.BigEndian.Uint32(head[4:]))
	}
	n, err := u.from.Read(p[:min(int64(len(p)), u.left)])
	u.left -= int64(n)
	return n, err
}
