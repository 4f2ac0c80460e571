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
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/internal/guest"
)

// The files beside the hand, and what they hold.
const limitsFile, gitFile = "limits.sh", "gitconfig"

var companions = map[string]string{
	// When memory runs out, the kernel is to pick a command and not the hand.
	limitsFile: "unset BASH_ENV\n{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null\ntrue\n",
	gitFile:    guest.GitConfig,
}

// A program is the build that runs as the hand. It stays open, so that replacing
// the file changes nothing under a running server.
type program struct {
	content *io.SectionReader
	digest  string
	dynamic bool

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
		return nil, fmt.Errorf("open the hand: %w", err)
	}
	binary, err := elf.NewFile(file)
	if want, known := machines[arch]; err != nil || known && binary.Machine != want {
		file.Close()
		return nil, fmt.Errorf("%s cannot run on the engine's linux/%s; build Wakeful with GOOS=linux GOARCH=%[2]s CGO_ENABLED=0, and name that with --docker-hand", path, arch)
	}
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	return &program{
		content: io.NewSectionReader(file, 0, size), digest: hex.EncodeToString(sum.Sum(nil)[:8]),
		dynamic: slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
	}, err
}

// wholeFile is written last, so a volume that has it has the rest.
const wholeFile = "whole"

func (p *program) pack(to io.Writer) error {
	archive := tar.NewWriter(to)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o555, Size: size}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	err := add(path.Base(handPath), p.content.Size(), io.NewSectionReader(p.content, 0, p.content.Size()))
	for name, text := range companions {
		err = cmp.Or(err, add(name, int64(len(text)), strings.NewReader(text)))
	}
	return cmp.Or(err, add(wholeFile, 0, strings.NewReader("")), archive.Close())
}

// handVolume holds one build for all of a server's containers.
func (p *Provider) handVolume() string { return p.name("hand", "build", p.program.digest) }

// supplyHand fills the hand's volume if a container finds it empty: at first, and
// after the engine's volumes have been pruned. Since sandboxes mount it read-only,
// that takes a container of its own, which is never started.
func (p *Provider) supplyHand(ctx context.Context, container, image string) (err error) {
	p.program.upload.Lock()
	defer p.program.upload.Unlock()
	err = p.engine.call(ctx, http.MethodHead, "/containers/"+container+"/archive?path="+handDir+"/"+wholeFile, nil, nil)
	if !refused(err, http.StatusNotFound) {
		return err
	}
	carrier := p.name("hand", "carrier")
	discard := func() error {
		return p.engine.remove(context.WithoutCancel(ctx), "/containers/"+carrier+"?force=1&v=1")
	}
	if err := discard(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, discard()) }()
	err = p.create(ctx, carrier, object{
		"Image": image, "Entrypoint": []string{handPath}, "Labels": object{markLabel: p.mark},
		"HostConfig": object{"NetworkMode": "none", "Mounts": []object{p.mount(p.handVolume(), handDir, false)}},
	})
	if err != nil {
		return err
	}
	archive, packer := io.Pipe()
	defer archive.Close()
	go func() { packer.CloseWithError(p.program.pack(packer)) }()
	return p.engine.stream(ctx, http.MethodPut, "/containers/"+carrier+"/archive?path="+handDir, archive, func(io.Reader) error { return nil })
}

// removeOldHands removes the volumes of earlier builds. The engine refuses for
// those still in use, which a later start finds again.
func (p *Provider) removeOldHands(ctx context.Context) {
	names, _ := p.engine.volumes(ctx, p.name("hand", "build", ""))
	for _, name := range names {
		if name != p.handVolume() {
			_ = p.engine.call(ctx, http.MethodDelete, "/volumes/"+url.PathEscape(name), nil, nil)
		}
	}
}
