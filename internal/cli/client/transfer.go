package client

import (
	"context"
	"errors"
	"io"
	"mime/multipart"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/pagination"

	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// PostForm streams a form, which the SDK's own uploads would hold in memory.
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
	err := c.Post(ctx, path, nil, reply, option.WithRequestBody(form.FormDataContentType(), struct{ io.Reader }{body}), option.WithMaxRetries(0))
	body.Close()
	if cause := <-filled; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// Upload stores what write writes as a file, and returns its id.
func (c *Connection) Upload(ctx context.Context, name string, write func(io.Writer) error) (string, error) {
	var file anthropic.BetaFileMetadata
	err := c.PostForm(ctx, "v1/files", &file, func(form *multipart.Writer) error {
		part, err := form.CreateFormFile("file", name)
		if err != nil {
			return err
		}
		return write(part)
	})
	return file.ID, err
}

// DiscardFile deletes a file that has served its purpose. One that is left does no harm.
func (c *Connection) DiscardFile(ctx context.Context, fileID string) {
	_, _ = c.Beta.Files.Delete(context.WithoutCancel(ctx), fileID, anthropic.BetaFileDeleteParams{})
}

// ListOutputs lists a session's outputs and its mounted files, the newest first.
func (c *Connection) ListOutputs(ctx context.Context, sessionID string) *pagination.PageCursorAutoPager[anthropic.BetaFileMetadata] {
	return c.Beta.Files.ListAutoPaging(ctx, anthropic.BetaFileListParams{ScopeID: anthropic.String(sessionID), Limit: anthropic.Int(1000)})
}

// Download writes a file's content, and reports its progress.
func (c *Connection) Download(ctx context.Context, file anthropic.BetaFileMetadata, to, stderr io.Writer) error {
	res, err := c.Beta.Files.Download(ctx, file.ID, anthropic.BetaFileDownloadParams{})
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.MultiWriter(to, terminal.NewMeter(stderr, "downloading "+file.Filename, file.SizeBytes)), res.Body)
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
