package docker

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/testing/testdocker"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

func open(t *testing.T, cfg Config) *Provider {
	t.Helper()
	cfg.Host, cfg.Dir, cfg.Images = testdocker.Host(t), t.TempDir(), append([]string{testdocker.Image}, cfg.Images...)
	t.Cleanup(func() { testdocker.Clear(t, cfg.Dir) })
	p, err := New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func provision(t *testing.T, p *Provider) *guest.Link {
	t.Helper()
	h, err := p.Provision(t.Context(), sandbox.Spec{ID: "sbx_test"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h.(*guest.Link)
}

func run(t *testing.T, h sandbox.Hand, command string) (said string) {
	t.Helper()
	input, _ := json.Marshal(map[string]string{"command": command})
	result, err := h.Execute(t.Context(), sandbox.Call{ID: rand.Text(), Name: "bash", Input: input, Session: "s"})
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	for _, block := range result.Content {
		said += block.Text
	}
	return said
}

func TestSuite(t *testing.T) {
	t.Parallel()
	p := open(t, Config{})
	sandboxtest.Run(t, func(*testing.T) sandbox.Provider { return p })
}

func TestConfinement(t *testing.T) {
	t.Parallel()
	p := open(t, Config{Memory: 512 << 20, Processes: 64, CPUs: 1, Runtime: "runc", Env: []string{"MIRROR=here"}})
	h := provision(t, p)
	for command, want := range map[string]string{
		"id -u; id -G": "1000\n1000\n",
		"grep -h ^Cap /proc/{1,self}/status | cut -f2 | sort -u":                  "0000000000000000\n",
		"grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | cut -f2":            "1\n2\n",
		"ls /sys/class/net | grep -x -e lo -e 'eth.*'":                            "lo\n",
		"touch /file " + handPath:                                                 "Read-only file system",
		"ls " + linkDir:                                                           "Permission denied",
		"echo >" + stateDir + "/origin":                                           "Permission denied",
		"rm " + stateDir + "/origin":                                              "Permission denied",
		"ls /proc/1/fd":                                                           "Permission denied",
		"kill -9 1; kill -9 $(grep -l '^Uid:.1001' /proc/*/status | cut -d/ -f3)": "Operation not permitted",
		"echo $MIRROR $HOME ${" + configVariable + "-unset}":                      "here /home/agent unset\n",
		"head -c 700M /dev/zero | tail -n 1 >/dev/null; echo $?":                  "137\n\n[The kernel killed a process because the sandbox ran out of memory",
	} {
		if got := run(t, h, command); !strings.Contains(got, want) || strings.HasSuffix(want, "0\n") && got != want {
			t.Errorf("%s\ngave %q\nwant %q", command, got, want)
		}
	}
	got := testdocker.Ask(t, http.MethodGet, "/containers/"+p.name("sbx_test")+"/json").Get(`[HostConfig.PidsLimit,HostConfig.NanoCpus,Mounts.#(Type!="volume")#]`).Raw
	if got != "[320,1000000000,[]]" {
		t.Errorf("the limits, and the mounts of the engine's host: %s", got)
	}
}

func TestLostVolumesAreNoticed(t *testing.T) {
	t.Parallel()
	p := open(t, Config{})
	if err := errors.Join(provision(t, p).Restore(t.Context(), blob.Hash{}, nil), p.Stop(t.Context(), "sbx_test")); err != nil {
		t.Fatal(err)
	}
	testdocker.Ask(t, http.MethodDelete, "/volumes/"+p.name("sbx_test", "workspace"))
	testdocker.Ask(t, http.MethodDelete, "/volumes/"+p.handVolume())
	if origin := provision(t, p).Origin(); origin != "" {
		t.Errorf("an empty workspace has the origin %q", origin)
	}
	if err := p.Destroy(t.Context(), "sbx_test"); err != nil {
		t.Fatal(err)
	}
	if containers, volumes := testdocker.Owned(t, p.cfg.Dir); containers != nil || !slices.Equal(volumes, []string{p.handVolume()}) {
		t.Errorf("left behind: %v, %v", containers, volumes)
	}
}

func TestAContainerEndsOnceItsServerHasBeenGoneTooLong(t *testing.T) {
	t.Parallel()
	p := open(t, Config{Grace: 5 * time.Second})
	provision(t, p).Close()
	testdocker.Ask(t, http.MethodPost, "/containers/"+p.name("sbx_test")+"/wait")
	if _, err := p.Join(t.Context(), "sbx_test"); !errors.Is(err, sandbox.ErrNotRunning) {
		t.Errorf("Join gave %v", err)
	}
}

func TestARemoteEngineOverTLS(t *testing.T) {
	t.Parallel()
	socket := strings.TrimPrefix(testdocker.Host(t), "unix://")
	front := httptest.NewTLSServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "docker"
		}, ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }},
	})
	defer front.Close()
	cfg := Config{Host: "tcp://" + front.Listener.Addr().String(), Dir: t.TempDir(), Images: []string{testdocker.Image}}
	cfg.TLS = front.Client().Transport.(*http.Transport).TLSClientConfig
	defer testdocker.Clear(t, cfg.Dir)
	if _, err := New(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
}

func TestWhatWillNotWorkIsSaidAtOnce(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	for want, change := range map[string]func(*Config){
		"no Docker engine answers": func(c *Config) { c.Host = "unix://" + c.Dir + "/none" },
		"ssh -L":                   func(c *Config) { c.Host = "ssh://host" },
		"nknown":                   func(c *Config) { c.Runtime = "absent" },
		"GOOS=linux":               func(c *Config) { c.Hand = "docker.go" },
		"--docker-cpus":            func(c *Config) { c.CPUs = math.NaN() },
		"pull the image yourself":  func(c *Config) { c.Images = []string{registry.Listener.Addr().String() + "/absent"} },
	} {
		cfg := Config{Host: testdocker.Host(t), Dir: t.TempDir(), Images: []string{testdocker.Image}}
		change(&cfg)
		if _, err := New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
		testdocker.Clear(t, cfg.Dir)
	}
}

func FuzzUnframed(f *testing.F) {
	f.Add([]byte("some output"), uint8(3))
	f.Add([]byte{1, 0, 0, 0, 255, 255, 255, 255}, uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		if got, _ := io.ReadAll(&unframed{from: bytes.NewReader(data)}); len(got) > max(len(data)-8, 0) {
			t.Fatalf("%d bytes came of %d", len(got), len(data))
		}
		var framed []byte
		for piece := range slices.Chunk(data, int(size)+1) {
			framed = append(binary.BigEndian.AppendUint32(append(framed, 1, 0, 0, 0), uint32(len(piece))), piece...)
		}
		if got, err := io.ReadAll(&unframed{from: iotest.OneByteReader(bytes.NewReader(framed))}); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
