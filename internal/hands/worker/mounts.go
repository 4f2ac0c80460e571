package worker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/wakeful/wakeful/internal/format/skill"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// folders returns a session's skills and memory stores, as the server's API has them.
// The API says nothing of changes, so each store is compared for each call.
func (r remote) folders(s *wire.Session) (folders []mounts.Folder) {
	if skills := s.Agent.AllSkills(); len(skills) > 0 {
		folders = append(folders, mounts.Skills(func(ctx context.Context) (files []mounts.File, _ error) {
			for _, ref := range skills {
				more, err := r.skill(ctx, ref)
				if err != nil && !isNotFound(err) {
					return nil, err
				}
				files = append(files, more...)
			}
			return files, nil
		}))
	}
	for _, resource := range wire.OfType(s.Resources, wire.MemoryResource) {
		m := &memories{remote: r, path: "v1/memory_stores/" + url.PathEscape(resource.StoreID) + "/memories"}
		folder := mounts.Memory(resource, m.list, m.read, m.swap)
		folder.Stamp = ids.New("call")
		folders = append(folders, folder)
	}
	return folders
}

// skill returns a skill's files. They are linked into the workdir, where the SDKs' workers
// put them.
func (r remote) skill(ctx context.Context, ref session.SkillRef) (files []mounts.File, _ error) {
	var archive []byte
	path := "v1/skills/" + url.PathEscape(ref.SkillID) + "/versions/" + url.PathEscape(ref.Version) + "/content"
	if err := r.retry(ctx, func() error { return r.Client.Get(ctx, path, &archive, r.options...) }); err != nil {
		return nil, err
	}
	bundle, err := skill.ReadStored(archive)
	if err != nil {
		return nil, err
	}
	for _, f := range bundle.Files {
		open := func() (io.Reader, error) { return f.Open() }
		sum := sha256.New()
		c := mnt.Change{Path: bundle.Name + "/" + f.Path, Executable: f.Executable}
		content, err := open()
		if err == nil {
			c.Size, err = io.Copy(sum, content)
		}
		if err != nil {
			return nil, err
		}
		c.Hash = hex.EncodeToString(sum.Sum(nil))
		c.Link = wire.Workdir + "/skills/" + c.Path
		files = append(files, mounts.File{Change: c, Open: open})
	}
	return files, nil
}

// memories is a client for one memory store, for the length of a call.
type memories struct {
	remote
	path string

	listed []*wire.Memory // by the last list, which precedes any swaps
}

func (m *memories) list(ctx context.Context) ([]*wire.Memory, error) {
	m.listed = nil
	for next := new(""); next != nil; {
		var page wire.Page[*wire.Memory]
		if err := m.requestWithRetry(ctx, http.MethodGet, m.path+"?limit=100&page="+url.QueryEscape(*next), nil, &page); isNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		m.listed = append(m.listed, page.Data...)
		next = page.NextPage
	}
	return m.listed, nil
}

func (m *memories) read(ctx context.Context, listed *wire.Memory) (*string, error) {
	var full wire.Memory
	if err := m.requestWithRetry(ctx, http.MethodGet, m.path+"/"+url.PathEscape(listed.ID), nil, &full); err != nil && !isNotFound(err) {
		return nil, err
	}
	return full.Content, nil
}

func (m *memories) swap(ctx context.Context, path, was string, content *string) (err error) {
	present := new(wire.Memory)
	if i := slices.IndexFunc(m.listed, func(other *wire.Memory) bool { return other.Path == path }); i >= 0 {
		present = m.listed[i]
	}
	own := m.path + "/" + url.PathEscape(present.ID)
	switch {
	case content == nil && present.ID == "", content != nil && present.SHA256 == mounts.Hash(*content):
		return nil
	case present.SHA256 != was:
		return mounts.ErrChanged
	case content == nil:
		err = m.requestWithRetry(ctx, http.MethodDelete, own+"?expected_content_sha256="+was, nil, nil)
	case was == "":
		err = m.requestWithRetry(ctx, http.MethodPost, m.path, wire.CreateMemory{Path: path, Content: *content}, nil)
	default:
		err = m.requestWithRetry(ctx, http.MethodPost, own, map[string]any{"content": content, "precondition": map[string]string{"type": "content_sha256", "content_sha256": was}}, nil)
	}
	refusal, _ := errors.AsType[*apiclient.Error](err)
	switch {
	case status(err) == http.StatusConflict, isNotFound(err) && was != "":
		return mounts.ErrChanged
	case status(err) == http.StatusBadRequest, isNotFound(err):
		return wire.Invalid("", "%s", refusal.Message)
	}
	return err
}
