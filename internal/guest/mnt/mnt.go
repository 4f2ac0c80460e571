// Package mnt is the guest's side of the folders in /mnt. It records each file's hash as of
// the last sync, so that the server can tell who has changed what. It never overwrites a
// change that the server has not seen.
package mnt

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/wakeful/wakeful/sandbox"
)

// Dir is where commands find the folders.
const Dir = "/mnt"

// Uploads is the folder that links lead to.
const Uploads = "session/uploads"

// UserData is a folder that the guest fills itself, with copies of the uploads whose second
// paths are in it.
const UserData = "user-data"

// User is a second path to the workdir. Prompts written for the hosted service tell an agent
// to work there.
const User = Dir + "/user"

// Own is a folder that commands cannot see. The server keeps its notes on the other folders
// there.
const Own = ".own"

// Limits on a folder that commands may write to.
const (
	MaxEntries  = 30_000 // files and folders
	maxFileSize = 1 << 30
)

// Config describes the folders.
type Config struct {
	Mounts []sandbox.Mount

	// Shelf is the backing directory. It holds each folder under its name, writable, and lasts
	// as long as the folders do. It must be out of the commands' reach, or else nothing is
	// read-only.
	Shelf string
	// Root, if set, is a path through which the sandbox's root file system can be written.
	Root string
	// Sealed says that no instance of the sandbox will have a Root.
	Sealed bool
	// Bare says that the sandbox has no /mnt, and its commands use Shelf.
	Bare bool
}

// An Item describes a file. Base is its hash at the last sync, and Hash is its hash now. An
// empty hash means that there is no file.
type Item struct {
	Path string `json:"path"`
	Base string `json:"base,omitempty"`
	Hash string `json:"hash,omitempty"`
	Size int64  `json:"size,omitempty"`
}

// A Change records Hash as a file's synced state. It also replaces the file's content, if
// the file still has the hash Was.
type Change struct {
	Path       string `json:"path"`
	Was        string `json:"was,omitempty"`
	Hash       string `json:"hash,omitempty"`
	Size       int64  `json:"size,omitempty"`
	Executable bool   `json:"executable,omitempty"`
	Link       string `json:"link,omitempty"` // a second path for the file
	Copy       bool   `json:"copy,omitempty"` // there is room for a copy at that path
}

// Carries reports whether the file's content is sent with the change.
func (c Change) Carries() bool { return c.Hash != "" && c.Hash != c.Was }

// A Tree is all of a sandbox's folders. It is safe for concurrent use.
type Tree struct {
	Config
	workdir string
	folders map[string]*Folder
}

// Open opens the folders, and loads the records that earlier instances saved.
func Open(cfg Config, workdir string) (*Tree, error) {
	t := &Tree{Config: cfg, workdir: workdir, folders: map[string]*Folder{}}
	if len(cfg.Mounts) == 0 {
		return t, nil
	}
	if err := os.MkdirAll(filepath.Join(cfg.Shelf, Own), 0o700); err != nil {
		return nil, err
	}
	for _, m := range slices.Concat(cfg.Mounts, []sandbox.Mount{{Name: Own}}) {
		root, err := os.OpenRoot(filepath.Join(cfg.Shelf, m.Name))
		if err != nil {
			return nil, err
		}
		f := &Folder{tree: t, Mount: m, root: root, index: filepath.Join(cfg.Shelf, url.PathEscape(m.Name)+".json")}
		f.load()
		t.folders[m.Name] = f
	}
	return t, nil
}

// Folder returns the folder with that name.
func (t *Tree) Folder(name string) (*Folder, error) {
	if f := t.folders[name]; f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("this sandbox was started without the folder %.100q; stop it to get that", name)
}

// Changed names the folders that commands have changed since they were last listed. With
// all, it also names every folder that is not empty.
func (t *Tree) Changed(all bool) (names []string) {
	for name, f := range t.folders {
		if !f.mu.TryLock() { // a transfer holds the lock, and its server may be frozen
			names = append(names, name)
			continue
		}
		if all && len(f.records) > 0 || f.Writable && f.changed() {
			names = append(names, name)
		}
		f.mu.Unlock()
	}
	return names
}

// A Folder is one mount.
type Folder struct {
	sandbox.Mount
	tree  *Tree
	root  *os.Root
	index string

	mu      sync.Mutex
	records map[string]*record
}

type record struct {
	Item
	Link string `json:"link,omitempty"`

	Status status `json:"status"`
	Sure   bool   `json:"sure,omitempty"` // any later write must change Status
}

// load reads the folder's records. It drops those of missing files, so that a lost disk does
// not look like deletions.
func (f *Folder) load() {
	f.records = map[string]*record{}
	var stored []*record
	if data, err := os.ReadFile(f.index); err != nil || json.Unmarshal(data, &stored) != nil {
		return
	}
	for _, r := range stored {
		if _, err := f.root.Lstat(r.Path); err == nil {
			f.records[r.Path] = r
		}
	}
}

func (f *Folder) store() error {
	data, err := json.Marshal(slices.Collect(maps.Values(f.records)))
	if err == nil {
		err = os.WriteFile(f.index+".new", data, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(f.index+".new", f.index)
}
