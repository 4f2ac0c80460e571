package wire

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The standard folders of a sandbox.
const (
	Workdir    = "/workspace"
	UploadsDir = "/mnt/session/uploads"
	OutputsDir = "/mnt/session/outputs"
	SkillsDir  = "/mnt/skills"
	MemoryDir  = "/mnt/memory"

	UserDir     = "/mnt/user" // the same folder as Workdir
	UserDataDir = "/mnt/user-data"
)

// The types of resources.
const (
	RepositoryResource = "github_repository"
	FileResource       = "file"
	MemoryResource     = "memory_store"
)

// MountReadOnly is the access to a memory store that an agent cannot change.
const MountReadOnly = "read_only"

// maxResources is how many of each type a session may have.
var maxResources = map[string]int{RepositoryResource: 100, FileResource: 500, MemoryResource: 8}

// A Resource is a repository, a file or a memory store in a session's sandbox.
type Resource struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"` // a memory store's has none, and no dates
	MountPath string `json:"mount_path"`

	URL      string    `json:"url,omitempty"`
	Checkout *Checkout `json:"checkout,omitempty"`

	FileID string `json:"file_id,omitempty"` // of the session's own copy

	StoreID      string `json:"memory_store_id,omitempty"`
	Access       string `json:"access,omitempty"`
	Name         string `json:"name,omitempty"`
	Description  string `json:"description,omitempty"`
	Instructions string `json:"instructions,omitempty"`

	CreatedAt Time `json:"created_at,omitzero"`
	UpdatedAt Time `json:"updated_at,omitzero"`
}

// MarshalJSON writes the fields that a type has even when they are empty.
func (r Resource) MarshalJSON() ([]byte, error) {
	type fields Resource
	switch r.Type {
	case RepositoryResource:
		return JSON(struct {
			fields
			Checkout *Checkout `json:"checkout"`
		}{fields(r), r.Checkout}), nil
	case MemoryResource:
		return JSON(struct {
			fields
			Description string `json:"description"`
		}{fields(r), r.Description}), nil
	}
	return JSON(fields(r)), nil
}

// Key returns the id that names the resource in a URL path.
func (r Resource) Key() string { return cmp.Or(r.ID, r.StoreID) }

// UploadPath returns where a file lies in [UploadsDir]. If that is not its
// mount path, a copy or a link is there.
func (r Resource) UploadPath() string {
	if below(r.MountPath, UploadsDir) {
		return r.MountPath
	}
	return UploadsDir + r.MountPath
}

// InUserData reports whether the resource is a file in [UserDataDir].
func (r Resource) InUserData() bool {
	return r.Type == FileResource && strings.HasPrefix(r.MountPath, UserDataDir+"/")
}

// OfType returns the resources of one type.
func OfType(resources []Resource, resourceType string) []Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r Resource) bool { return r.Type != resourceType })
}

// Remounted is the data of a [session.Remounted] entry.
type Remounted struct {
	Added   []Resource `json:"added,omitempty"`
	Removed []string   `json:"removed,omitempty"` // mount paths
}

// Apply returns the resources after the change.
func (c Remounted) Apply(resources []Resource) []Resource {
	kept := slices.DeleteFunc(append([]Resource{}, resources...), func(r Resource) bool {
		return r.Type != RepositoryResource && slices.Contains(c.Removed, r.MountPath)
	})
	return append(kept, c.Added...)
}

// NewResource is a resource as a request gives it.
type NewResource struct {
	Type      string `json:"type" is:"required,oneof=github_repository|file|memory_store"`
	MountPath string `json:"mount_path" is:"only=github_repository|file,min=1,max=4096"`

	URL      string    `json:"url" is:"only=github_repository,required,min=1,max=2048"`
	Token    string    `json:"authorization_token" is:"only=github_repository,secret,min=1,max=4096"`
	Checkout *Checkout `json:"checkout" is:"only=github_repository"`

	FileID string `json:"file_id" is:"only=file,required,min=1,max=128"`

	StoreID      string `json:"memory_store_id" is:"only=memory_store,required,min=1,max=128"`
	Access       string `json:"access" is:"only=memory_store,oneof=read_write|read_only"`
	Instructions string `json:"instructions" is:"only=memory_store,max=4096"`
}

func (r *NewResource) finish() error {
	switch r.Type {
	case RepositoryResource:
		return r.finishRepository()
	case FileResource:
		return r.finishFile()
	}
	r.Access = cmp.Or(r.Access, "read_write")
	return nil
}

// A mounted file may not replace any of a sandbox's own folders. It may lie inside the open
// folders, but not inside the closed ones.
var (
	closedFolders = strings.Fields("/bin /sbin /lib /lib32 /lib64 /libx32 /usr /etc /dev /proc /sys /run /var/tmp /opt/packages /.wakeful /mnt/.wakeful " +
		OutputsDir + " " + SkillsDir + " " + MemoryDir)
	openFolders = []string{Workdir, UploadsDir, "/home/agent", "/tmp"}
)

const maxMountPath = 1024 // bytes, to leave room below a system's limit

func (r *NewResource) finishFile() error {
	given := cmp.Or(r.MountPath, r.FileID)
	segments := strings.Split(given, "/")
	r.MountPath = path.Clean(given)
	if !path.IsAbs(given) {
		r.MountPath = path.Join(UploadsDir, given)
	}
	covers := func(dir string) bool { return below(dir, r.MountPath) }
	i := slices.IndexFunc(closedFolders, func(dir string) bool { return covers(dir) || below(r.MountPath, dir) })
	switch {
	case slices.Contains(segments, ".."):
		return Invalid("mount_path", `must not lead outside its folder with "..", as %s does`, Quote(given))
	case strings.ContainsFunc(given, unicode.IsControl):
		return Invalid("mount_path", "must not hold a control character")
	case len(given) > maxMountPath || slices.ContainsFunc(segments, func(name string) bool { return len(name) > 255 }):
		return Invalid("mount_path", "exceeds the limit of %d bytes, or of 255 for one name", maxMountPath)
	case strings.HasSuffix(given, "/") || r.MountPath == "/" || slices.ContainsFunc(openFolders, covers):
		return Invalid("mount_path", "%s is a folder; add the file's name", Quote(given))
	case i >= 0:
		return Invalid("mount_path", "%s is the sandbox's own; choose a path elsewhere, such as in %s", closedFolders[i], Workdir)
	}
	return nil
}

func below(name, dir string) bool {
	return strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/')
}

// Resource returns what can be read back of a repository or a file.
func (r *NewResource) Resource(id string, now Time) Resource {
	return Resource{Type: r.Type, ID: id, URL: r.URL, MountPath: r.MountPath, Checkout: r.Checkout, FileID: r.FileID, CreatedAt: now, UpdatedAt: now}
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// Memory returns a store as a resource, at a path that none of the others has.
func (r *NewResource) Memory(s *MemoryStore, others []Resource) Resource {
	slug := cmp.Or(strings.Trim(fmt.Sprintf("%.200s", notInSlug.ReplaceAllString(strings.ToLower(s.Name), "-")), "-"), "store")
	at := MemoryDir + "/" + slug
	for n := 2; slices.ContainsFunc(others, func(other Resource) bool { return other.MountPath == at }); n++ {
		at = fmt.Sprintf("%s/%s-%d", MemoryDir, slug, n)
	}
	return Resource{Type: r.Type, MountPath: at, StoreID: s.ID, Access: r.Access, Name: s.Name, Description: s.Description, Instructions: r.Instructions}
}

// CheckBeside returns an error if a session that has the other resources cannot have r too.
func (r Resource) CheckBeside(others []Resource) error {
	count := 0
	for _, other := range others {
		if other.Type == r.Type {
			count++
		}
		if r.StoreID != "" && r.StoreID == other.StoreID {
			return Invalid("memory_store_id", "%s is attached twice", r.StoreID)
		}
		if r.covers(other) || other.covers(r) {
			return Invalid("mount_path", "%s overlaps with %s; choose another", Quote(r.MountPath), Quote(other.MountPath))
		}
	}
	if count >= maxResources[r.Type] {
		return Invalid("", "a session is limited to %d resources of the type %s", maxResources[r.Type], r.Type)
	}
	return nil
}

// CheckNew is [Resource.CheckBeside] plus the rules about [UserDir]. Sessions from before
// that folder existed may break those rules, so an import does not apply them.
func (r Resource) CheckNew(others []Resource) error {
	if r.MountPath == UserDir || r.MountPath == UserDataDir {
		return Invalid("mount_path", "%s is a folder; add the file's name", Quote(r.MountPath))
	}
	for _, other := range others {
		if r.resolved().covers(other.resolved()) || other.resolved().covers(r.resolved()) {
			return Invalid("mount_path", "%s overlaps with %s; choose another", Quote(r.MountPath), Quote(other.MountPath))
		}
	}
	return r.CheckBeside(others)
}

// resolved returns the resource with a mount path in [UserDir] spelt by way of [Workdir].
func (r Resource) resolved() Resource {
	if inside, ok := strings.CutPrefix(r.MountPath, UserDir+"/"); ok {
		r.MountPath = Workdir + "/" + inside
	}
	return r
}

// covers reports whether other is mounted at or inside r. A file inside a repository is
// allowed, and does not count.
func (r Resource) covers(other Resource) bool {
	if r.Type == FileResource && other.Type == FileResource {
		return below(other.UploadPath(), r.UploadPath())
	}
	return below(other.MountPath, r.MountPath) && (r.Type != RepositoryResource || other.Type != FileResource)
}
