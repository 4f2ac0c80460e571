package docker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/sandbox"
)

type object = map[string]any

// The places in a container.
const (
	workdir  = "/workspace"
	home     = "/home/agent"
	ownDir   = "/run/wakeful"
	stateDir = "/.wakeful/state" // root's, for the workspace's origin and the shelf
	shelfDir = stateDir + "/mnt"
	linkDir  = "/.wakeful/link" // the relay's, for the hand's socket
	handDir  = "/.wakeful/hand"

	handPath   = handDir + "/wakeful"
	socketPath = linkDir + "/socket"
)

// Commands run as the hand's user. The relay is another, so that they can neither
// signal it nor reach the socket.
const agentID, relayID = 1000, 1001

// What the program is asked to be, as its one argument.
const asSetup, asHand, asRelay = "setup", "hand", "relay"

const (
	configVariable = "WAKEFUL_DOCKER_HAND"
	markLabel      = "wakeful.server"
)

// volumes outlast the containers of a sandbox. The state goes first, so that it
// never speaks for a workspace that is gone.
var volumes = []struct{ name, target string }{
	{"state", stateDir}, {"workspace", workdir}, {"home", home}, {"tmp", "/tmp"}, {"run", ownDir},
}

// join links to a sandbox's running container, or returns [sandbox.ErrNotRunning].
func (p *Provider) join(ctx context.Context, id string) (*guest.Link, error) {
	if err := guest.CheckID(id); err != nil {
		return nil, err
	}
	conn, err := p.engine.exec(ctx, p.name(id), object{
		"Cmd": []string{handPath, asRelay}, "User": fmt.Sprintf("%d:%[1]d", relayID), "WorkingDir": "/", "Env": []string{"GOMAXPROCS=1"},
	})
	if refused(err, http.StatusNotFound, http.StatusConflict) {
		return nil, sandbox.ErrNotRunning
	} else if err != nil {
		return nil, err
	}
	link, err := guest.Attach(ctx, conn)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("%w: %w", sandbox.ErrNotRunning, err)
	}
	return link, err
}

// start runs a new instance in place of whatever there is, and links to it.
func (p *Provider) start(ctx context.Context, spec sandbox.Spec, building bool) (*guest.Link, error) {
	image, err := p.image(spec)
	if err != nil {
		return nil, err
	}
	if spec.Layer != "" && !building {
		image = p.layerImage(spec.Layer, image)
	}
	err = p.Stop(ctx, spec.ID)
	if err == nil {
		err = p.forgetLostWorkspace(ctx, spec.ID)
	}
	if err == nil {
		err = p.create(ctx, p.name(spec.ID), p.container(spec, image, building))
	}
	if err == nil {
		err = p.supplyHand(ctx, p.name(spec.ID), image)
	}
	if err == nil {
		err = p.engine.call(ctx, http.MethodPost, "/containers/"+p.name(spec.ID)+"/start", nil, nil)
	}
	var link *guest.Link
	if err == nil {
		if link, err = p.join(ctx, spec.ID); err == nil {
			return link, nil
		}
		err = p.explain(ctx, spec.ID, err)
	}
	return nil, errors.Join(err, p.Stop(context.WithoutCancel(ctx), spec.ID))
}

// image returns the one that lies beneath any layer.
func (p *Provider) image(spec sandbox.Spec) (string, error) {
	image := cmp.Or(spec.Image, p.cfg.Images[0])
	if !slices.Contains(p.cfg.Images, image) {
		return "", fmt.Errorf("the image %q is no longer allowed; start the server with --docker-image for it", image)
	}
	return image, guest.CheckSpec(spec)
}

// forgetLostWorkspace keeps a volume that the engine is about to make anew from
// passing for the old files.
func (p *Provider) forgetLostWorkspace(ctx context.Context, id string) error {
	err := p.engine.call(ctx, http.MethodGet, "/volumes/"+p.name(id, "workspace"), nil, nil)
	if refused(err, http.StatusNotFound) {
		return p.engine.remove(ctx, "/volumes/"+p.name(id, "state"))
	}
	return err
}

func (p *Provider) create(ctx context.Context, name string, container object) error {
	create := func() error {
		return p.engine.call(ctx, http.MethodPost, "/containers/create?name="+name, container, nil)
	}
	err := create()
	if !refused(err, http.StatusNotFound) {
		return err
	}
	if err := p.engine.pull(ctx, container["Image"].(string)); err != nil {
		return fmt.Errorf("%w; pull the image yourself if it needs a login", err)
	}
	return create()
}

func (p *Provider) mount(volume, target string, readOnly bool) object {
	options := object{"NoCopy": true, "Labels": object{markLabel: p.mark}}
	return object{"Type": "volume", "Source": volume, "Target": target, "ReadOnly": readOnly, "VolumeOptions": options}
}

// An order is what a container's set-up is told.
type order struct {
	guest.Config
	Links    []string
	Building bool // the hand stays root
}

func (p *Provider) container(spec sandbox.Spec, image string, building bool) object {
	mounts := []object{p.mount(p.handVolume(), handDir, true)}
	for _, v := range volumes {
		mounts = append(mounts, p.mount(p.name(spec.ID, v.name), v.target, false))
	}
	mounts = append(mounts, p.mount(p.name(spec.ID, "workspace"), mnt.User, false))
	for _, m := range spec.Mounts { // once for the hand, and once for commands
		volume := p.name(spec.ID, "mnt", digest(m.Name))
		mounts = append(mounts, p.mount(volume, path.Join(shelfDir, m.Name), false), p.mount(volume, path.Join(mnt.Dir, m.Name), !m.Writable))
	}
	env := []string{"USER=agent", "HOME=" + home, "LANG=C.UTF-8", "TERM=dumb", "BASH_ENV=" + handDir + "/" + limitsFile, "GIT_CONFIG_SYSTEM=" + handDir + "/" + gitFile}
	// The set-up needs these, and gives them up before any command runs.
	capabilities := []string{"CHOWN", "SETUID", "SETGID", "SETPCAP"}
	if building {
		env = append(env, guest.WritableSystem)
		capabilities = []string{"CHOWN", "SETUID", "SETGID", "DAC_OVERRIDE", "FOWNER", "FSETID"}
	}
	o := order{Building: building, Config: guest.Config{
		Workdir: workdir, OwnDir: ownDir, Env: append(env, p.cfg.Env...), Grace: p.cfg.Grace, ProxyPort: guest.ProxyPort,
		SizeLimit: p.cfg.WorkspaceSize, Watched: []string{workdir, home, "/tmp", ownDir}, Mnt: mnt.Config{Mounts: spec.Mounts},
		Cgroup: guard.Cgroup{
			Events: []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"},
			Memory: p.cfg.Memory,
		},
	}}
	if spec.Layer != "" {
		o.Packages = guest.PackagesDir
	}
	// The hand makes those in volumes. For any other the root must be writable, if only by root.
	o.Links = slices.DeleteFunc(slices.Clone(spec.Links), func(link string) bool {
		within := func(dir string) bool { return strings.HasPrefix(link, dir+"/") }
		return within(mnt.User) || slices.ContainsFunc(o.Watched, within)
	})
	config, _ := json.Marshal(o) // which holds only numbers and text
	limit := func(name string, most int64) object { return object{"Name": name, "Soft": most, "Hard": most} }
	return object{
		"Image": image, "Entrypoint": []string{handPath}, "Cmd": []string{asSetup}, "User": "0:0", "WorkingDir": "/", "Hostname": "sandbox",
		"Env": []string{configVariable + "=" + string(config)}, "Labels": object{markLabel: p.mark},
		"Healthcheck": object{"Test": []string{"NONE"}}, // an image's own would run as root
		"HostConfig": object{
			"NetworkMode": "none", "ReadonlyRootfs": !building && len(o.Links) == 0, "Init": false, "Runtime": p.cfg.Runtime,
			"CapDrop": []string{"ALL"}, "CapAdd": capabilities, "SecurityOpt": []string{"no-new-privileges"},
			"Memory": p.cfg.Memory, "MemorySwap": p.cfg.Memory, "ShmSize": p.cfg.Memory / 2, "NanoCpus": int64(p.cfg.CPUs * 1e9),
			"PidsLimit": p.cfg.Processes + guest.Threads, "Ulimits": []object{limit("core", 0), limit("fsize", max(p.cfg.WorkspaceSize, 1<<20))},
			"Mounts": mounts, "Tmpfs": object{linkDir: fmt.Sprintf("mode=0750,gid=%d,size=64k", relayID)},
			"LogConfig": object{"Type": "json-file", "Config": object{"max-size": "1m"}},
		},
	}
}

// explain returns why a hand did not start, in its own words if it left any.
func (p *Provider) explain(ctx context.Context, id string, err error) error {
	ctx, cancel := context.WithTimeout(ctx, greetingLimit)
	defer cancel()
	_ = p.engine.stream(ctx, http.MethodGet, "/containers/"+p.name(id)+"/logs?stderr=1", nil, func(body io.Reader) error {
		if said, _ := io.ReadAll(io.LimitReader(&unframed{from: body}, 300)); len(said) > 0 {
			err = fmt.Errorf("the hand said %q", bytes.TrimSpace(said))
		}
		return nil
	})
	if p.program.dynamic {
		return fmt.Errorf("%w; this build of the hand needs a C library that the image may lack, so build it with CGO_ENABLED=0", err)
	}
	return err
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
