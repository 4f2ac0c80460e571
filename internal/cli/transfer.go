package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/pagination"
	"github.com/dustin/go-humanize"
)

// progressEvery is how long a transfer goes on between words of its progress.
const progressEvery = time.Second

// A meter tells of a transfer's progress, if it takes long enough for anyone to wonder.
type meter struct {
	aside       io.Writer
	what        string
	done, total int64
	next        time.Time
}

func newMeter(aside io.Writer, what string, total int64) *meter {
	return &meter{aside: aside, what: printable(what), total: total, next: time.Now().Add(progressEvery)}
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	if time.Now().After(m.next) {
		m.next = time.Now().Add(progressEvery)
		fmt.Fprintf(m.aside, "%s: %s of %s (%d%%)\n", m.what, humanize.Bytes(uint64(m.done)), humanize.Bytes(uint64(m.total)), 100*m.done/max(m.total, m.done))
	}
	return len(p), nil
}

// postForm streams a form, which the SDK's own uploads would hold in memory.
func (c *connection) postForm(ctx context.Context, path string, reply any, fill func(*multipart.Writer) error) error {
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

// upload stores what write writes as a file, and returns its id.
func (c *connection) upload(ctx context.Context, name string, write func(io.Writer) error) (string, error) {
	var file anthropic.BetaFileMetadata
	err := c.postForm(ctx, "v1/files", &file, func(form *multipart.Writer) error {
		part, err := form.CreateFormFile("file", name)
		if err != nil {
			return err
		}
		return write(part)
	})
	return file.ID, err
}

// discardFile deletes a file that has served its purpose. One that is left does no harm.
func (c *connection) discardFile(ctx context.Context, fileID string) {
	_, _ = c.Beta.Files.Delete(context.WithoutCancel(ctx), fileID, anthropic.BetaFileDeleteParams{})
}

// listOutputs lists a session's outputs and its mounted files, the newest first.
func (c *connection) listOutputs(ctx context.Context, sessionID string) *pagination.PageCursorAutoPager[anthropic.BetaFileMetadata] {
	return c.Beta.Files.ListAutoPaging(ctx, anthropic.BetaFileListParams{ScopeID: anthropic.String(sessionID), Limit: anthropic.Int(1000)})
}

func (c *connection) download(ctx context.Context, file anthropic.BetaFileMetadata, to, aside io.Writer) error {
	res, err := c.Beta.Files.Download(ctx, file.ID, anthropic.BetaFileDownloadParams{})
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.MultiWriter(to, newMeter(aside, "downloading "+file.Filename, file.SizeBytes)), res.Body)
	return err
}

func copyFile(to io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(to, f)
	return err
}
