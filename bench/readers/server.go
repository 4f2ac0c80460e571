package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/bench/internal/turns"
)

const operatorKey = "the-key-of-this-benchmark"

type object = map[string]any

// A server is a `wakeful serve` that can be started again on the same data.
type server struct {
	program, dir string
	cmd          *exec.Cmd
	address      net.Addr
}

func (s *server) start(ctx context.Context) error {
	s.cmd = exec.CommandContext(ctx, s.program, "serve", "--listen", "127.0.0.1:0", "--data", s.dir, "--scripted-delay", "0s")
	s.cmd.Env = []string{"HOME=" + s.dir, "PATH=" + os.Getenv("PATH"), "WAKEFUL_API_KEY=" + operatorKey, "WAKEFUL_SANDBOX=local"}
	banner, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(banner); lines.Scan(); {
		if _, address, found := strings.Cut(lines.Text(), "listening on http://"); found {
			s.address, err = net.ResolveTCPAddr("tcp", address)
			return err
		}
	}
	return errors.Join(errors.New("the server did not start"), s.cmd.Wait())
}

func (s *server) stop() {
	// However it ends, the figures have been taken.
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

func (s *server) peakMegabytes() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}

// A tenant is a workspace with one session.
type tenant struct{ key, session string }

// fill makes a workspace whose session has so many messages of a size.
func (s *server) fill(ctx context.Context, workspace string, messages, size int) (t tenant, err error) {
	key, err := turns.Dial(s.address, operatorKey).Ask(ctx, "wakeful/v1/keys", object{"workspace": workspace})
	if err != nil {
		return t, err
	}
	t.key = key.Get("secret").Str
	c := turns.Dial(s.address, t.key)
	if t.session, err = c.Create(ctx); err != nil {
		return t, err
	}
	path := "v1/sessions/" + t.session
	message := object{"type": "user.message", "content": []object{{"type": "text", "text": strings.Repeat("word ", size/5)}}}
	if _, err := c.Ask(ctx, path+"/events", object{"events": slices.Repeat([]object{message}, messages)}); err != nil {
		return t, err
	}
	for {
		var session []byte
		if err := c.Get(ctx, path, nil, &session); err != nil || gjson.GetBytes(session, "status").Str == "idle" {
			return t, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
