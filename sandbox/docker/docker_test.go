package docker

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/testing/testdocker"
	"github.com/wakeful/wakeful/internal/testing/testregistry"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/docker/internal/inside"
	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, cfg Config) *Provider {
	t.Helper()
	cfg.Host = cmp.Or(cfg.Host, testdocker.Host(t))
	cfg.Dir = t.TempDir()
	cfg.Images = append([]string{testdocker.Image}, cfg.Images...)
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

func TestTheFoldersInMnt(t *testing.T) {
	t.Parallel()
	sandboxtest.RunMounts(t, open(t, Config{}))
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
		"touch /file " + inside.GuestPath:                                         "Read-only file system",
		"ls " + inside.LinkDir:                                                    "Permission denied",
		"echo >" + inside.StateDir + "/origin":                                    "Permission denied",
		"rm " + inside.StateDir + "/origin":                                       "Permission denied",
		"ls /proc/1/fd":                                                           "Permission denied",
		"kill -9 1; kill -9 $(grep -l '^Uid:.1001' /proc/*/status | cut -d/ -f3)": "Operation not permitted",
		"echo $MIRROR $HOME ${" + inside.ConfigVariable + "-unset}":               "here /home/agent unset\n",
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

func TestTheTrustStoresCountTowardsTheSizeLimit(t *testing.T) {
	watched := new(Provider).guestConfig(sandbox.Spec{}, false).Watched
	if !slices.Contains(watched, inside.TrustDir) {
		t.Errorf("commands may write to %s, and the guest measures only %v", inside.TrustDir, watched)
	}
}

func TestLostVolumesAreNoticed(t *testing.T) {
	t.Parallel()
	p := open(t, Config{})
	if err := errors.Join(provision(t, p).Restore(t.Context(), blob.Hash{}, nil), p.Stop(t.Context(), "sbx_test")); err != nil {
		t.Fatal(err)
	}
	testdocker.Ask(t, http.MethodDelete, "/volumes/"+p.name("sbx_test", "workspace"))
	testdocker.Ask(t, http.MethodDelete, "/volumes/"+p.programVolume())
	if origin := provision(t, p).Origin(); origin != "" {
		t.Errorf("an empty workspace has the origin %q", origin)
	}
	if err := p.Destroy(t.Context(), "sbx_test"); err != nil {
		t.Fatal(err)
	}
	if containers, volumes := testdocker.Owned(t, p.cfg.Dir); containers != nil || !slices.Equal(volumes, []string{p.programVolume()}) {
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

func TestALayer(t *testing.T) {
	t.Parallel()
	p := open(t, Config{})
	spec := sandbox.Spec{ID: "sbx_test", Layer: strings.Repeat("a", 32)}
	hasLayer := func(want bool) {
		t.Helper()
		if got, err := p.HasLayer(t.Context(), spec); err != nil || got != want {
			t.Fatalf("HasLayer gave %v, %v", got, err)
		}
	}
	hasLayer(false)
	must(t, p.BuildLayer(t.Context(), spec, func(h sandbox.Hand) error {
		run(t, h, "id -u >/installed")
		return nil
	}))
	hasLayer(true)
	h, err := p.Provision(t.Context(), spec)
	must(t, err)
	if got := run(t, h, "cat /installed; id -u"); got != "0\n1000\n" {
		t.Errorf("the builder's user and the sandbox's are %q", got)
	}
	must(t, errors.Join(h.Close(), p.Destroy(t.Context(), spec.ID), p.RemoveLayer(t.Context(), spec.Layer)))
	hasLayer(false)
}

func TestAPrivateImageIsPulledWithTheLogin(t *testing.T) {
	cfg := Config{Host: testdocker.Host(t)}
	host := testregistry.Start(t)
	image, err := random.Image(64, 1)
	must(t, err)
	testregistry.Push(t, host+"/private/tools", image)
	testregistry.Push(t, host+"/public/tools", image)
	for _, c := range []struct{ image, config, want string }{
		{"/private/tools", "{}", "docker login"},
		{"/private/tools", testregistry.Login(host, "expired"), "docker login"},
		{"/private/tools", testregistry.Login(host, testregistry.Password), "<nil>"},
		{"/public/tools", testregistry.Login(host, "expired"), "<nil>"},
	} {
		cfg.Keychain = testregistry.Keychain(t, c.config)
		e, err := connect(t.Context(), cfg)
		must(t, err)
		name := "wakeful-test-" + rand.Text()
		err = e.createContainer(t.Context(), client.ContainerCreateOptions{
			Name:       name,
			Config:     &container.Config{Image: host + c.image, Cmd: []string{"true"}},
			HostConfig: &container.HostConfig{NetworkMode: "none"},
		})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s with %s gave %v", c.image, c.config, err)
		}
		must(t, errors.Join(e.removeContainer(t.Context(), name), e.removeImage(t.Context(), host+c.image)))
	}
}

func TestWhatWillNotWorkIsSaidAtOnce(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	for want, change := range map[string]func(*Config){
		"no Docker engine answers": func(c *Config) { c.Host = "unix://" + c.Dir + "/none" },
		"is not unix:///PATH":      func(c *Config) { c.Host = "npipe://engine" },
		"nknown":                   func(c *Config) { c.Runtime = "absent" },
		"GOOS=linux":               func(c *Config) { c.Hand = "docker.go" },
		"--docker-cpus":            func(c *Config) { c.CPUs = math.NaN() },
		"check the image's name":   func(c *Config) { c.Images = []string{registry.Listener.Addr().String() + "/absent"} },
	} {
		cfg := Config{Host: testdocker.Host(t), Dir: t.TempDir(), Images: []string{testdocker.Image}}
		change(&cfg)
		if _, err := New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
		testdocker.Clear(t, cfg.Dir)
	}
}

func FuzzFrameReader(f *testing.F) {
	f.Add([]byte("some output"), uint8(3))
	f.Add([]byte{1, 0, 0, 0, 255, 255, 255, 255}, uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		if got, _ := io.ReadAll(&frameReader{from: bytes.NewReader(data)}); len(got) > max(len(data)-8, 0) {
			t.Fatalf("%d bytes came of %d", len(got), len(data))
		}
		var framed []byte
		for piece := range slices.Chunk(data, int(size)+1) {
			framed = append(binary.BigEndian.AppendUint32(append(framed, 1, 0, 0, 0), uint32(len(piece))), piece...)
		}
		if got, err := io.ReadAll(&frameReader{from: iotest.OneByteReader(bytes.NewReader(framed))}); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
