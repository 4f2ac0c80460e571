// Package mounts keeps the folders in a sandbox's /mnt in sync with their source.
//
// It runs around each call. Changes at the source are copied in before the call, and the
// call's changes are stored before its result is. A write never replaces a version that its
// writer has not seen: both versions are kept, and the model is told. Every step is safe to
// repeat, so a crash needs no recovery.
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

	// ErrOutdated means that a file was changed or deleted between being listed and being
	// read.
	ErrOutdated = errors.New("a file changed while it was being read")
)

// Hash returns the hash by which a file with that content is known.
func Hash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// A Folder describes a folder in /mnt, and gives access to its source.
type Folder struct {
	sandbox.Mount
	// Stamp changes whenever the files do. It may be empty if there are none.
	Stamp string
	List  func(context.Context) ([]File, error)

	// Swap replaces the file at a path, if the file has the hash was or already has this
	// content. Otherwise it returns [ErrChanged]. Nil content removes the file. A
	// [wire.FieldError] says why the file cannot be stored.
	Swap  func(ctx context.Context, path, was string, content io.Reader) error
	Limit int64 // on one file, in bytes

	MaxFiles, MaxBytes int64 // Swap's limits for the whole folder, so that nothing over them is sent
}

// A File is one that a folder should hold.
type File struct {
	mnt.Change
	Open func() (io.Reader, error)
}

// Spec returns spec with a session's mounts and links added.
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

// A Syncer syncs the /mnt folders of one guest, over one link. It is safe for concurrent
// use.
type Syncer struct {
	link          *guest.Link
	lock          chan struct{} // held while syncing; guards the fields below
	stamps        map[string]string
	knownProblems map[string][]string // the problems of each folder that has been filled
	toldMountRoot bool                // the model has been told that the folders are not at /mnt

	journal      journal
	needsJournal bool

	lastCaller   callRef
	pendingNotes []string // notes from flushes since the last call
}

// maxNotes is how many notes the model gets with one result.
const maxNotes = 20

// A callRef identifies a call: its caller's name, the model's reply, and the call's id.
type callRef struct{ name, reply, call string }

// New returns a syncer, or nil for a hand that has no guest and so no /mnt.
func New(h sandbox.Hand) *Syncer {
	link, ok := sandbox.As[*guest.Link](h)
	if !ok {
		return nil
	}
	return &Syncer{link: link, lock: make(chan struct{}, 1), stamps: map[string]string{}, knownProblems: map[string][]string{}}
}

// A MountSync keeps the folders of /mnt up to date before and after one call.
type MountSync struct {
	*Syncer
	callRef

	folders   []Folder
	problems  map[string][]string // by folder
	collected bool                // commands had changed something

	mu    sync.Mutex
	notes []string
}

// Before brings the sandbox up to date for a call. Calls that were written together have the same reply.
func (m *Syncer) Before(ctx context.Context, folders []Folder, c sandbox.Call, reply string) (*MountSync, error) {
	v := &MountSync{Syncer: m, callRef: callRef{c.Session + "/" + c.Thread, reply, c.ID}, folders: folders, problems: map[string][]string{}}
	return v, v.sync(ctx, true)
}

// After stores what the call has changed, and returns notes for the model. A failure to
// store becomes a note too, and the next call tries again.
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
