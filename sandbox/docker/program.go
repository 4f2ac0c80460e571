package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox/docker/internal/inside"
)

// The files that are uploaded with the program.
const (
	limitsFile   = "limits.sh"
	gitFile      = "gitconfig"
	completeFile = "whole" // written last, so a volume that has it has the rest
)

var supportFiles = map[string]string{
	// When memory runs out, the kernel must kill a command and not the guest.
	limitsFile: "unset BASH_ENV\n{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null\ntrue\n",
	gitFile:    guest.GitConfig,
}

// A program is the build that runs as the guest. Its file stays open, so that
// replacing the file changes nothing for a running server.
type program struct {
	content *io.SectionReader
	digest  string
	dynamic bool // it needs a C library

	upload sync.Mutex
}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func openProgram(path, arch string) (_ *program, err error) {
	if path == "" {
		if path, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the program for containers: %w", err)
	}
	binary, err := elf.NewFile(file)
	if want, known := machines[arch]; err != nil || known && binary.Machine != want {
		file.Close()
		return nil, fmt.Errorf("%s cannot run on the engine's linux/%s; build Wakeful with GOOS=linux GOARCH=%[2]s CGO_ENABLED=0, and name that with --docker-hand", path, arch)
	}
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	return &program{
		content: io.NewSectionReader(file, 0, size),
		digest:  hex.EncodeToString(sum.Sum(nil)[:8]),
		dynamic: slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
	}, err
}

func (p *program) writeTar(to io.Writer) error {
	archive := tar.NewWriter(to)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o555, Size: size}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	err := add(path.Base(inside.GuestPath), p.content.Size(), io.NewSectionReader(p.content, 0, p.content.Size()))
	for name, text := range supportFiles {
		err = cmp.Or(err, add(name, int64(len(text)), strings.NewReader(text)))
	}
	return cmp.Or(err, add(completeFile, 0, strings.NewReader("")), archive.Close())
}

// programVolume returns the name of the volume that holds the program for all of a server's containers.
func (p *Provider) programVolume() string { return p.name("hand", "build", p.program.digest) }

// uploadProgram fills the program's volume if a new container finds it empty: at first,
// and after the engine's volumes have been pruned. Sandboxes mount the volume read-only,
// so the upload goes through a container of its own, which is never started.
func (p *Provider) uploadProgram(ctx context.Context, newContainer, image string) (err error) {
	p.program.upload.Lock()
	defer p.program.upload.Unlock()
	_, err = p.engine.api.ContainerStatPath(ctx, newContainer, client.ContainerStatPathOptions{Path: path.Join(inside.GuestDir, completeFile)})
	if !errdefs.IsNotFound(err) {
		return err
	}
	uploader := p.name("hand", "carrier")
	if err := p.engine.removeContainer(ctx, uploader); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.engine.removeContainer(context.WithoutCancel(ctx), uploader)) }()
	err = p.engine.createContainer(ctx, client.ContainerCreateOptions{
		Name:   uploader,
		Config: &container.Config{Image: image, Entrypoint: []string{inside.GuestPath}, Labels: p.labels()},
		HostConfig: &container.HostConfig{
			NetworkMode: "none",
			Mounts:      []mount.Mount{p.mount(p.programVolume(), inside.GuestDir, false)},
		},
	})
	if err != nil {
		return err
	}
	archive, writer := io.Pipe()
	defer archive.Close()
	go func() { writer.CloseWithError(p.program.writeTar(writer)) }()
	_, err = p.engine.transfers.CopyToContainer(ctx, uploader, client.CopyToContainerOptions{DestinationPath: inside.GuestDir, Content: archive})
	return err
}

// removeOldPrograms removes the volumes of earlier builds. It ignores failures: the engine
// refuses to remove a volume that is still in use, and the server's next start tries again.
func (p *Provider) removeOldPrograms(ctx context.Context) {
	names, _ := p.engine.volumes(ctx, p.name("hand", "build", ""))
	for _, name := range names {
		if name != p.programVolume() {
			_, _ = p.engine.api.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
		}
	}
}
