package export

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/wire"
)

// outputNames returns the names of an output's two members: its metadata and its bytes. Both
// count toward the digest.
func outputNames(number int) (head, data string) {
	data = fmt.Sprintf("%s%06d", outputPrefix, number)
	return data + ".json", data
}

type outputHead struct {
	Path      string    `json:"path" is:"required,min=1"`
	CreatedAt wire.Time `json:"created_at" is:"required"`
}

func (w *writer) outputs(from *fork.Source) error {
	for i, file := range from.Outputs {
		head, data := outputNames(i + 1)
		if err := w.text(head, wire.JSON(outputHead{file.Filename, file.CreatedAt})); err != nil {
			return err
		}
		content, err := from.OpenOutput(file)
		if err != nil {
			return err
		}
		w.count++
		if err := w.tar.WriteHeader(&tar.Header{Name: data, Mode: 0o600, Size: file.Size}); err != nil {
			return err
		}
		if _, err := io.Copy(io.MultiWriter(w.tar, w.digest), content); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) outputs(to Sink) error {
	room := r.workdirSize
	for number := 1; strings.HasPrefix(r.members.name, outputPrefix); number++ {
		headName, dataName := outputNames(number)
		head, err := r.outputHead(headName)
		if err != nil {
			return err
		}
		room -= r.members.size
		if number > wire.MaxOutputs || room < 0 {
			return refuse("its outputs are over the limit of %d files or %s, which is --workspace-size", wire.MaxOutputs, checkpoint.Size(r.workdirSize))
		}
		err = r.members.use(dataName, wire.MaxFileSize, func(content io.Reader) error {
			return to.AddOutput(head.Path, head.CreatedAt.Time, io.TeeReader(content, r.digest))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) outputHead(name string) (head outputHead, _ error) {
	data, err := r.text(name, maxManifest)
	if err != nil {
		return head, err
	}
	err = wire.Decode(data, &head)
	if err == nil {
		err = wire.CheckFilename(head.Path)
	}
	switch {
	case err != nil:
		return head, refuse("%s: %v", name, err)
	case !fs.ValidPath(head.Path) || head.Path == ".":
		return head, refuse("%s: the path %s is not one within the outputs", name, wire.Quote(head.Path))
	case !head.CreatedAt.After(time.Unix(0, 0)):
		return head, refuse("%s: created_at must be after 1970", name)
	}
	return head, nil
}
