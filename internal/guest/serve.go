// Package guest holds the guest, which is the daemon that runs tools inside a sandbox, and
// the link by which a server talks to it.
//
// The guest runs each call at most once and keeps its result, so a server may die at any
// moment and its successor can ask again. A link is one connection, with a stream for each
// call, save, restore or proxy connection. The link notices a dead or frozen guest, and
// bounds and checks everything that a guest sends.
package guest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/guest/proc"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/guest/tools"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

// Config describes a guest's surroundings.
type Config struct {
	Instance string        // reported to whoever attaches; the default is a random one
	Workdir  string        // where shells start, and the base of relative paths
	OwnDir   string        // the guest's own, for pipes and saved output; commands must be able to reach it
	Env      []string      // the commands' entire environment
	Grace    time.Duration // Serve returns once no link has been attached for this long

	ProxyPort int // on which commands reach the server's proxy; zero for any

	// TUN is the sandbox's default route, as package tun describes. Without it, only
	// programs that use the proxy's variables have a network.
	TUN *os.File `json:"-"`

	// OwnSystem says that the system's files are the sandbox's alone, so that the guest may
	// add the proxy's certificate authority to them.
	OwnSystem bool

	Mnt mnt.Config
	// Packages is the folder of an environment's packages, if it has any.
	Packages string

	// Home is the sandbox's own home folder, if it has one. Package managers install there,
	// shells read its profile, checkpoints hold it, and a restore replaces it.
	Home       string
	HomeMounts []string // paths in Home that are not the sandbox's, and are left alone
	RunDirs    []string // folders to create, for the sockets and locks of the system's programs

	// SizeLimit is how many bytes commands and copies may grow each of Watched to. With zero
	// commands may also fill the disk.
	SizeLimit int64
	Watched   []string

	// Memory and SpareCPU stand in for cgroups, as [guard.Config] describes.
	Memory   int64
	SpareCPU bool
	// Cgroup lets the guest tell the model of out-of-memory kills.
	Cgroup guard.Cgroup

	// SystemReset says that the provider has undone the changes to the system, so that the model is told.
	SystemReset bool

	// Origin is a file that keeps the workdir's origin (see [Link.Origin]) for later
	// instances. It must be out of the commands' reach. If it is nil, the origin is lost when
	// the guest exits.
	Origin *os.File `json:"-"`
}

// Tools lists what a guest can do.
func Tools() []sandbox.Tool { return tools.List() }

// Serve runs the guest on l, which it closes. It needs Linux and a process of its own: it
// takes over signals, reaps every child, and kills everything that it started before it
// returns. It returns nil when the grace period is over or, unless it is PID 1, on SIGTERM.
// Workdir must exist, and Serve fails if it finds that Workdir has been removed.
func Serve(l net.Listener, cfg Config) error {
	defer l.Close()
	if cfg.Workdir == "" || cfg.OwnDir == "" || cfg.Grace <= 0 {
		return errors.New("a guest needs a workdir, a folder of its own and a grace period")
	}
	tree, err := proc.Own()
	if err != nil {
		return fmt.Errorf("start the guest: %w", err)
	}
	defer tree.Close()
	folders, err := mnt.Open(cfg.Mnt, cfg.Workdir)
	if err != nil {
		return fmt.Errorf("open the folders in /mnt: %w", err)
	}
	for _, m := range cfg.Mnt.Mounts {
		if m.Writable {
			cfg.Watched = append(cfg.Watched, path.Join(mnt.Dir, m.Name))
		}
	}

	// On exit, links close before commands are killed, so that a call cut short by the exit
	// returns no result.
	ctx, hangUp := context.WithCancel(context.Background())
	shells := shell.NewPool(tree, cfg.Workdir, cfg.OwnDir, prepareCommands(cfg))
	shells.UseHome(cfg.Home, binsIn(cfg.Home))
	limits := guard.Config{
		Disk: cfg.Workdir, Folders: cfg.Watched, FolderSize: cfg.SizeLimit,
		Memory: cfg.Memory, SpareCPU: cfg.SpareCPU, Cgroup: cfg.Cgroup,
	}
	d := &daemon{
		instance:    cmp.Or(cfg.Instance, rand.Text()),
		tree:        tree,
		tools:       tools.New(cfg.Workdir, shells),
		proxy:       &proxySetup{forwarder: newForwarder(cfg.ProxyPort), shells: shells, dir: cfg.OwnDir, env: cfg.Env, home: cfg.Home, ownSystem: cfg.OwnSystem},
		transparent: cfg.TUN != nil,
		calls:       newLedger(),
		workdir:     newWorkdir(cfg),
		guard:       guard.Start(ctx, tree, limits),
		mounts:      mounts{Tree: folders, postponed: map[string]int64{}},
		workdirGone: make(chan struct{}, 1),
	}
	d.folderLimits = newFolderLimits(cfg)
	d.systemReset.Store(cfg.SystemReset)

	arrived := make(chan net.Conn)
	left := make(chan net.Conn)
	failed := make(chan error, 1)
	go func() { failed <- accept(ctx, l, arrived) }()
	links := map[net.Conn]bool{}
	defer func() {
		hangUp()
		for conn := range links {
			conn.Close()
		}
	}()
	if d.transparent {
		if err := serveTransparent(cfg.TUN, d.proxy.forwarder); err != nil {
			return fmt.Errorf("serve the sandbox's network: %w", err)
		}
	}
	grace := time.NewTimer(cfg.Grace)
	for {
		select {
		case conn := <-arrived:
			links[conn] = true
			grace.Stop()
			go func() {
				d.serveLink(conn)
				select {
				case left <- conn:
				case <-ctx.Done():
				}
			}()
		case conn := <-left:
			delete(links, conn)
			if len(links) == 0 {
				grace.Reset(cfg.Grace)
			}
		case <-grace.C:
			return nil
		case <-tree.Terminated():
			return nil
		case <-d.workdirGone:
			return errors.Join(errWorkdirGone, d.workdir.clearOrigin())
		case err := <-failed:
			return fmt.Errorf("wait for a link: %w", err)
		}
	}
}

func accept(ctx context.Context, l net.Listener, arrived chan<- net.Conn) error {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		}
		if err != nil { // short of descriptors or memory, which is no reason to drop work
			time.Sleep(100 * time.Millisecond)
			continue
		}
		select {
		case arrived <- conn:
		case <-ctx.Done():
			return conn.Close()
		}
	}
}

type daemon struct {
	instance    string
	tree        *proc.Tree
	tools       *tools.Set
	proxy       *proxySetup
	transparent bool
	calls       *ledger
	workdir     *workdir
	mounts      mounts
	guard       *guard.Guard
	workdirGone chan struct{} // tells Serve that the workdir is gone

	folderLimits folderLimits // for copies into the sandbox

	systemReset atomic.Bool // until the first call
}

func (d *daemon) serveLink(conn net.Conn) {
	defer conn.Close()
	// No timeouts: a slow or frozen server keeps its link until it hangs up.
	cfg := yamux.DefaultConfig()
	cfg.LogOutput = io.Discard
	cfg.EnableKeepAlive = false
	cfg.ConnectionWriteTimeout = 365 * 24 * time.Hour
	cfg.StreamOpenTimeout = 0
	cfg.StreamCloseTimeout = 0
	cfg.AcceptBacklog = backlog
	mux, err := newMux(yamux.Server, conn, cfg)
	if err != nil {
		return
	}
	defer mux.Close()
	stopForwarding := d.proxy.forwarder.use(mux)
	defer stopForwarding()
	for {
		accepted, err := mux.AcceptStream()
		if err != nil {
			return
		}
		stream := proxyStream{accepted, mux}
		go func() {
			defer stream.Close()
			r, err := d.answer(stream)
			if errors.Is(err, errStreamServed) {
				return
			}
			if errors.Is(err, errWorkdirGone) {
				// Exit without replying: any reply could make the server come back to this guest.
				select {
				case d.workdirGone <- struct{}{}:
				default:
				}
				<-mux.CloseChan()
				return
			}
			if err != nil {
				r = reply{Refusal: err.Error(), Fenced: errors.Is(err, sandbox.ErrFenced)}
			}
			_ = writeFrames(stream, encode(r)) // a server that misses the reply asks again
		}()
	}
}

func (d *daemon) answer(stream net.Conn) (reply, error) {
	var h header
	if err := readJSON(stream, maxHeader, &h); err != nil {
		return reply{}, err
	}
	if h.Version != version {
		return reply{}, fmt.Errorf("this guest speaks protocol %d, not %d; stop the sandbox to get a new guest", version, h.Version)
	}
	if h.Kind != kindHello && d.workdir.gone() {
		return reply{}, errWorkdirGone
	}
	switch h.Kind {
	case kindHello:
		r := reply{Instance: d.instance, Adopts: true, Transparent: d.transparent, Origin: d.workdir.currentOrigin(), SystemReset: d.systemReset.Load()}
		copy(r.Changed[:], d.mounts.Changed(true))
		if d.mounts.Bare {
			r.Shelf = d.mounts.Shelf
		}
		return r, nil
	case kindList, kindTake, kindPlace:
		return d.mounts.serve(stream, h)
	case kindSave, kindRestore:
		return d.workdir.serve(stream, h)
	case kindCompare, kindStale, kindActivity, kindEndJobs:
		return d.status(h), nil
	case kindStream:
		return reply{}, d.serveStream(stream, h.Stream)
	case kindCall:
		d.systemReset.Store(false)
		return d.call(stream, h)
	}
	return reply{}, fmt.Errorf("this guest knows no %q stream; stop the sandbox to get a new guest", h.Kind)
}

func (d *daemon) call(stream io.ReadWriter, h header) (reply, error) {
	head := h.Call
	input, err := readFrame(stream, maxPayload)
	if err != nil {
		return reply{}, err
	}
	var network *Network
	if h.Network {
		if err := readJSON(stream, maxPayload, &network); err != nil {
			return reply{}, err
		}
	}
	if err := d.proxy.update(network); err != nil {
		return reply{}, err
	}
	r, err := d.calls.admit(head, func(ctx context.Context) sandbox.Result {
		caller := tools.Caller{Session: head.Session, Thread: head.Thread}
		call := guard.Call{Writes: tools.WritesDirectly(head.Name), ByModel: caller.IsModel(head.Name)}
		return d.guard.During(ctx, call, func(ctx context.Context) sandbox.Result {
			run := func() sandbox.Result {
				return d.workdir.annotate(d.tools.Run(ctx, caller, head.Name, input), call.ByModel)
			}
			if call.ByModel && head.Name == toolspec.Bash.Name {
				return d.proxy.forwarder.refusals.during(run)
			}
			return run()
		})
	})
	if err != nil {
		return reply{}, err
	}
	gone := make(chan error, 1)
	go func() {
		for {
			if _, err := readFrame(stream, maxHeader); err != nil {
				gone <- err
				return
			}
			d.calls.interrupt(head)
		}
	}()
	var tick <-chan time.Time
	if h.Live {
		tick = time.Tick(liveEvery)
	}
	for {
		select {
		case <-tick:
			sendLive(stream, &r.live)
		case <-r.done:
			answer := replyOf(r.result)
			copy(answer.Changed[:], d.mounts.Changed(false))
			return answer, nil
		case err := <-gone:
			return reply{}, err
		}
	}
}
