// Package mounts keeps the folders in a sandbox's /mnt in step with their source.
//
// It runs around each call: what has changed at the source goes in before, and
// what the call has changed is stored before its result is. A write never
// replaces one that its writer has not seen; both are kept, and the model is told.
// Every step is safe to repeat, so a crash needs no recovery.
package mounts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Errors of a folder's source.
var (
	// ErrChanged means that a file is no longer what its writer had seen.
	ErrChanged = errors.New("another writer has changed it")

	// ErrOutdated means that a file changed or went between its listing and its reading.
	ErrOutdated = errors.New("a file changed while it was being read")
)

// Hash returns the hash by which a file with that content is known.
func Hash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// A Folder is one in /mnt, as its source has it.
type Folder struct {
	sandbox.Mount
	// Stamp changes whenever the files do. It may be empty if there are none.
	Stamp string
	List  func(context.Context) ([]File, error)

	// Swap replaces the file at a path, if that has the hash was or already has this
	// content, and else returns [ErrChanged]. With no content it removes. A
	// [wire.FieldError] says why the file cannot be stored.
	Swap  func(ctx context.Context, path, was string, content io.Reader) error
	Limit int64 // on one file, in bytes

	MaxFiles, MaxBytes int64 // what Swap allows in all, so that no more is tried
}

// A File is one that a folder should hold.
type File struct {
	mnt.Change
	Open func() (io.Reader, error)
}

// Spec returns a sandbox's recipe with a session's folders and links.
func Spec(spec sandbox.Spec, s *wire.Session) sandbox.Spec {
	spec.Mounts = []sandbox.Mount{At(wire.UploadsDir, false), At(wire.OutputsDir, true)}
	if len(s.Agent.AllSkills()) > 0 {
		spec.Mounts = append(spec.Mounts, At(wire.SkillsDir, false))
	}
	if slices.ContainsFunc(s.Resources, wire.Resource.InUserData) {
		spec.Mounts = append(spec.Mounts, At(wire.UserDataDir, false))
	}
	for _, r := range s.Resources {
		if r.Type == wire.MemoryResource {
			spec.Mounts = append(spec.Mounts, At(r.MountPath, r.Access != wire.MountReadOnly))
		} else if r.Type == wire.FileResource && r.MountPath != r.UploadPath() && !r.InUserData() {
			spec.Links = append(spec.Links, r.MountPath)
		}
	}
	return spec
}

// At returns the mount at an absolute path below /mnt.
func At(dir string, writable bool) sandbox.Mount {
	return sandbox.Mount{Name: strings.TrimPrefix(dir, mnt.Dir+"/"), Writable: writable}
}

// Skills returns the folder of a session's skills, whose versions never change.
func Skills(list func(context.Context) ([]File, error)) Folder {
	return Folder{Mount: At(wire.SkillsDir, false), Stamp: "pinned", List: list}
}

// A Mirror is what is known of the folders behind one link. It is safe for concurrent use.
type Mirror struct {
	link   *guest.Link
	turn   chan struct{} // its holder may use the rest, and sync
	stamps map[string]string
	known  map[string][]string // the problems of each folder that has been filled
	told   bool                // of a shelf that is not at /mnt

	journal  journal
	unloaded bool

	lastCaller visitor
	untold     []string // the notes of flushes since the last call
}

// maxNotes is how many a model gets with one result.
const maxNotes = 20

// A visitor is a caller, and what it is at.
type visitor struct{ name, reply, call string }

// New returns a mirror, or nil for a guest that has no such folders.
func New(h sandbox.Hand) *Mirror {
	link, ok := sandbox.As[*guest.Link](h)
	if !ok {
		return nil
	}
	return &Mirror{link: link, turn: make(chan struct{}, 1), stamps: map[string]string{}, known: map[string][]string{}}
}

// A MountSync keeps the folders of /mnt up to date before and after one call.
type MountSync struct {
	*Mirror
	visitor

	folders   []Folder
	problems  map[string][]string // by folder
	collected bool                // commands had changed something

	mu    sync.Mutex
	notes []string
}

// Before brings the sandbox up to date for a call. Calls that were written together have the same reply.
func (m *Mirror) Before(ctx context.Context, folders []Folder, c sandbox.Call, reply string) (*MountSync, error) {
	v := &MountSync{Mirror: m, visitor: visitor{c.Session + "/" + c.Thread, reply, c.ID}, folders: folders, problems: map[string][]string{}}
	return v, v.sync(ctx, true)
}

// After stores what the call has changed, and returns what the model must hear.
// A failure is one of those things, and leaves the change for the next call.
func (v *MountSync) After(ctx context.Context) (notes []model.Block) {
	if err := v.sync(ctx, false); err != nil {
		v.note("your changes in /mnt could not be saved yet, and the next call tries again: %.300v", err)
	}
	for _, problems := range v.problems {
		v.notes = append(v.notes, problems...)
	}
	slices.Sort(v.notes)
	v.notes = slices.Compact(v.notes)
	for _, note := range v.notes[:min(len(v.notes), maxNotes)] {
		notes = append(notes, modeltext.Aside(note))
	}
	if more := len(v.notes) - maxNotes; more > 0 {
		notes = append(notes, modeltext.Aside(fmt.Sprintf("there are %d more such notes.", more)))
	}
	return notes
}

func (v *MountSync) note(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.notes = append(v.notes, fmt.Sprintf(format, args...))
}
