package docker

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/cli/cli/connhelper"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/wakeful/wakeful/internal/hands/oci"
)

const (
	connectTimeout    = 5 * time.Second
	sshConnectTimeout = 30 * time.Second
	requestTimeout    = 2 * time.Minute
	removalTimeout    = 10 * time.Second // how long to wait for a removal that someone else has begun
)

// An engine is a connection to Docker or Podman.
type engine struct {
	api       *client.Client // gives up on a request after requestTimeout
	transfers *client.Client // has no timeout, for requests that move an image or a program
	keychain  authn.Keychain
	arch      string
}

func connect(ctx context.Context, cfg Config) (*engine, error) {
	options, err := clientOptions(cfg)
	if err != nil {
		return nil, err
	}
	e := new(engine)
	if keepsSecrets(cfg) {
		e.keychain = cfg.Keychain
	}
	if e.api, err = client.New(append(options, client.WithTimeout(requestTimeout))...); err != nil {
		return nil, err
	}
	if e.transfers, err = client.New(options...); err != nil {
		return nil, err
	}
	timeout := connectTimeout
	if strings.HasPrefix(cfg.Host, "ssh://") {
		timeout = sshConnectTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	version, err := e.api.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return nil, fmt.Errorf("%w at %s (%w); start one, or name it with --docker-host", ErrNoEngine, cfg.Host, err)
	}
	if version.Os != "linux" {
		return nil, fmt.Errorf("the Docker engine at %s runs %q containers; switch it to Linux ones", cfg.Host, version.Os)
	}
	e.arch = version.Arch
	return e, nil
}

// keepsSecrets reports whether what is sent to the engine reaches nobody else.
func keepsSecrets(cfg Config) bool {
	address, overTCP := strings.CutPrefix(cfg.Host, "tcp://")
	if !overTCP || cfg.TLS != nil && !cfg.TLS.InsecureSkipVerify {
		return true
	}
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// clientOptions builds a transport of its own, because the library's would send requests
// for a tcp:// engine through HTTP_PROXY, which is meant for reaching models and the web.
func clientOptions(cfg Config) ([]client.Opt, error) {
	scheme, address, _ := strings.Cut(cfg.Host, "://")
	if cfg.TLS != nil && scheme != "tcp" {
		return nil, fmt.Errorf("the Docker host %q has certificates, which are only for tcp://HOST:PORT", cfg.Host)
	}
	host := cfg.Host
	transport := &http.Transport{TLSClientConfig: cfg.TLS, DisableKeepAlives: true}
	switch {
	case scheme == "unix" && address != "":
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address)
		}
	case scheme == "tcp" && address != "":
		transport.DialContext = new(net.Dialer).DialContext
	case scheme == "ssh":
		ssh, err := connhelper.GetConnectionHelper(cfg.Host)
		if err != nil {
			return nil, fmt.Errorf("the Docker host %q: %w", cfg.Host, err)
		}
		host = ssh.Host
		transport = &http.Transport{DialContext: ssh.Dialer, IdleConnTimeout: 30 * time.Second} // each connection is an ssh process
	default:
		return nil, fmt.Errorf("the Docker host %q is not unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST", cfg.Host)
	}
	return []client.Opt{
		client.WithHost(host),
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithTraceProvider(noop.NewTracerProvider()),
	}, nil
}

// createContainer pulls the container's image if the engine lacks it.
func (e *engine) createContainer(ctx context.Context, container client.ContainerCreateOptions) error {
	_, err := e.api.ContainerCreate(ctx, container)
	if !errdefs.IsNotFound(err) {
		return err
	}
	if err := e.pull(ctx, container.Config.Image); err != nil {
		return fmt.Errorf("%w; check the image's name and, if it is private, run docker login as the server's user", err)
	}
	_, err = e.api.ContainerCreate(ctx, container)
	return err
}

// pull sends the login with the request, because an engine keeps no logins of its own.
func (e *engine) pull(ctx context.Context, image string) error {
	return oci.WithLogin(ctx, e.keychain, image, func(login authn.AuthConfig) error {
		auth, err := authconfig.Encode(registry.AuthConfig{
			Username:      login.Username,
			Password:      login.Password,
			IdentityToken: login.IdentityToken,
			RegistryToken: login.RegistryToken,
		})
		if err != nil {
			return err
		}
		progress, err := e.transfers.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: auth})
		if err != nil {
			return err
		}
		return progress.Wait(ctx)
	})
}

func (e *engine) inspect(ctx context.Context, name string) (container.InspectResponse, error) {
	found, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	return found.Container, err
}

func (e *engine) removeContainer(ctx context.Context, name string) error {
	return ensureRemoved(func() error {
		_, err := e.api.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		return err
	})
}

func (e *engine) removeVolume(ctx context.Context, name string) error {
	return ensureRemoved(func() error {
		_, err := e.api.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
		return err
	})
}

func (e *engine) removeImage(ctx context.Context, id string) error {
	return ensureRemoved(func() error {
		_, err := e.api.ImageRemove(ctx, id, client.ImageRemoveOptions{PruneChildren: true})
		return err
	})
}

// ensureRemoved treats an object that does not exist as removed. It retries after a conflict,
// which the engine reports while another removal is under way.
func ensureRemoved(remove func() error) error {
	deadline := time.Now().Add(removalTimeout)
	for {
		err := remove()
		if errdefs.IsNotFound(err) {
			return nil
		}
		if !errdefs.IsConflict(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// volumes returns the names of the volumes that begin with prefix.
func (e *engine) volumes(ctx context.Context, prefix string) ([]string, error) {
	list, err := e.api.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("name", prefix)})
	var names []string
	for _, volume := range list.Items {
		if strings.HasPrefix(volume.Name, prefix) { // the filter matches anywhere in a name
			names = append(names, volume.Name)
		}
	}
	return names, err
}

// errorOutput returns the start of a container's standard error, if that can be had.
func (e *engine) errorOutput(ctx context.Context, container string) string {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	logs, err := e.api.ContainerLogs(ctx, container, client.ContainerLogsOptions{ShowStderr: true})
	if err != nil {
		return ""
	}
	defer logs.Close()
	output, _ := io.ReadAll(io.LimitReader(&frameReader{from: logs}, 300)) // a part is better than nothing
	return strings.TrimSpace(string(output))
}

// exec starts a program in a container, and returns a stream of its input and output.
func (e *engine) exec(ctx context.Context, container string, options client.ExecCreateOptions) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options.AttachStdin = true
	options.AttachStdout = true
	created, err := e.api.ExecCreate(ctx, container, options)
	if err != nil {
		return nil, err
	}
	attached, err := e.api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{&frameReader{from: attached.Reader}, attached.Conn}, nil
}

// A frameReader reads a container's output, which the engine sends in frames. A frame
// begins with eight bytes: the number of its stream, three zeros and its length.
// The library's stdcopy only writes, so it would need a goroutine and a pipe for each link.
type frameReader struct {
	from io.Reader
	left int64 // of the current frame
}

func (r *frameReader) Read(p []byte) (int, error) {
	for r.left == 0 {
		var header [8]byte
		if _, err := io.ReadFull(r.from, header[:]); err != nil {
			return 0, err
		}
		r.left = int64(binary.BigEndian.Uint32(header[4:]))
	}
	n, err := r.from.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	return n, err
}
