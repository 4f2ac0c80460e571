package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"mime/multipart"
	"net/url"
	"os"

	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

// PostForm streams a form as fill writes it, so that no upload is held in memory.
func (c *Connection) PostForm(ctx context.Context, path string, reply any, fill func(*multipart.Writer) error) error {
	body, sender := io.Pipe()
	form, filled := multipart.NewWriter(sender), make(chan error, 1)
	go func() {
		err := fill(form)
		if err == nil {
			err = form.Close()
		}
		sender.CloseWithError(err)
		filled <- err
	}()
	err := c.Post(ctx, path, nil, reply, apiclient.Body(form.FormDataContentType(), body))
	body.Close()
	if cause := <-filled; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// Upload stores what write writes as a file, and returns its id.
func (c *Connection) Upload(ctx context.Context, name string, write func(io.Writer) error) (string, error) {
	var file wire.File
	err := c.PostForm(ctx, "v1/files", &file, func(form *multipart.Writer) error {
		part, err := form.CreateFormFile("file", name)
		if err != nil {
			return err
		}
		return write(part)
	})
	return file.ID, err
}

// DiscardFile deletes an upload that is no longer needed. It ignores errors, since a leftover
// file is harmless.
func (c *Connection) DiscardFile(ctx context.Context, fileID string) {
	_ = c.Delete(context.WithoutCancel(ctx), Files.At(fileID))
}

// Outputs yields a session's outputs and its mounted files, newest first. It stops after an error.
func (c *Connection) Outputs(ctx context.Context, sessionID string) iter.Seq2[wire.File, error] {
	return func(yield func(wire.File, error) bool) {
		query := url.Values{"scope_id": {sessionID}, "limit": {"1000"}}
		for {
			var page wire.Page[wire.File]
			if err := c.Get(ctx, Files.Path+"?"+query.Encode(), &page); err != nil {
				yield(wire.File{}, err)
				return
			}
			for _, file := range page.Data {
				if !yield(file, nil) {
					return
				}
			}
			if page.NextPage == nil {
				return
			}
			query.Set("page", *page.NextPage)
		}
	}
}

// Download writes a file's content, and reports its progress.
func (c *Connection) Download(ctx context.Context, file wire.File, to, stderr io.Writer) error {
	res, err := c.Open(ctx, Files.At(file.ID)+"/content")
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.MultiWriter(to, terminal.NewMeter(stderr, "downloading "+file.Filename, file.Size)), res.Body)
	return err
}

// CopyFile writes the content of a local file.
func CopyFile(to io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(to, f)
	return err
}
