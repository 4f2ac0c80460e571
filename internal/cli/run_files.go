package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/project"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/wire"
)

// uploads holds the flags for the files that a run sends to its session.
type uploads struct {
	destination
	files []string

	folder  *project.Folder
	project *project.Project
}

func (c *uploads) addFlags(f *pflag.FlagSet) {
	c.destination.addFlags(f)
	f.Lookup("dir").Usage = "copy this project `folder` in, with its history but not what git ignores, and end with its changes as a patch"
	f.StringArrayVar(&c.files, "file", nil, "mount this `file` read-only in "+wire.UploadsDir+" (repeatable)")
}

// check validates the flags, before any server or session is started.
func (c *uploads) check(ctx context.Context) (err error) {
	for i, path := range c.files {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return fmt.Errorf("--file: %w", err)
		case !info.Mode().IsRegular():
			return fmt.Errorf("--file %s: it is not a regular file; --dir takes a folder", path)
		case info.Size() > wire.MaxFileSize:
			return fmt.Errorf("--file %s: it is over the limit of %s", path, checkpoint.Size(wire.MaxFileSize))
		case slices.ContainsFunc(c.files[:i], func(other string) bool { return filepath.Base(other) == filepath.Base(path) }):
			return fmt.Errorf("--file %s: another has the same name, and they share a folder", path)
		}
	}
	if c.dir == "" && c.apply {
		return errors.New("--apply needs --dir, which names the project to change")
	}
	if c.dir == "" {
		return nil
	}
	if c.folder, err = openFolder(c.dir); err != nil {
		return err
	}
	if c.project, err = project.Open(ctx, c.folder); err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	return nil
}

// uploadFiles uploads the files and returns them as session resources. A session makes its own
// copies, so the uploads can be deleted once it exists.
func (r *run) uploadFiles(ctx context.Context) (resources []client.MountedFile, _ error) {
	for _, path := range r.files {
		info, err := os.Stat(path)
		if err != nil {
			return resources, err
		}
		id, err := r.Conn.Upload(ctx, info.Name(), func(to io.Writer) error {
			return client.CopyFile(io.MultiWriter(to, terminal.NewMeter(r.Screen.Stderr, "uploading "+path, info.Size())), path)
		})
		if err != nil {
			return resources, fmt.Errorf("--file %s: %w", path, client.Explain(err))
		}
		resources = append(resources, client.MountedFile{Type: "file", ID: id, Path: info.Name()})
	}
	return resources, nil
}

// copyProject fills the session's workspace.
func (r *run) copyProject(ctx context.Context) error {
	p := r.project
	for _, name := range p.Outside {
		r.Screen.Note("left out %s, a link that leads outside the project", name)
	}
	slow := time.AfterFunc(terminal.ProgressEvery, func() { r.Remark("packing the history of %s", r.dir) })
	pkg, err := p.Package(ctx)
	slow.Stop()
	if err != nil {
		return err
	}
	defer pkg.Close()
	for _, note := range pkg.Notes {
		r.Screen.Note("%s", note)
	}
	id, err := r.Conn.Upload(ctx, project.Archive, func(to io.Writer) error {
		return pkg.Write(to, terminal.NewMeter(r.Screen.Stderr, "uploading "+r.dir, p.Size))
	})
	if err != nil {
		return err
	}
	defer r.Conn.DiscardFile(ctx, id)
	resources := client.Sessions.At(r.SessionID) + "/resources"
	mounted, err := r.Post(ctx, resources, client.MountedFile{Type: "file", ID: id, Path: wire.Workdir + "/" + project.Archive})
	if err != nil {
		return err
	}
	if err := projectCopy(r.Conversation).Unpack(ctx); err != nil {
		return err
	}
	r.Screen.Note("copied in %s (%s) from %s", english.Plural(len(p.Files), "file", ""), humanize.Bytes(uint64(p.Size)), p.Dir)
	return r.Conn.Delete(ctx, resources+"/"+mounted.Get("id").Str)
}
