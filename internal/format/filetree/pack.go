package filetree

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

type packer struct {
	archive *tar.Writer
	budget  budget
	buffer  []byte
	skipped func(note string)
}

// PackFile writes the archive of an open regular file.
func PackFile(w io.Writer, f *os.File) error {
	return pack(w, func(p *packer) error { return p.file(path.Base(f.Name()), f) })
}

// PackFolder writes the archive of a folder. Symbolic links in it are kept as links, and
// sockets, pipes and devices are left out. If skipped is not nil, it is told of each.
func PackFolder(w io.Writer, root *os.Root, skipped func(note string)) error {
	return pack(w, func(p *packer) error {
		p.skipped = skipped
		return p.entry(root, ".")
	})
}

func pack(w io.Writer, fill func(*packer) error) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	p := &packer{archive: tar.NewWriter(buffered), buffer: make([]byte, 64<<10)}
	err := fill(p)
	if err != nil {
		// If this fails too, the reader still misses the end marker.
		_ = p.comment(failedPrefix + err.Error())
		_ = buffered.Flush()
		return err
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (p *packer) comment(text string) error {
	h := &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": text}}
	if err := p.archive.WriteHeader(h); err != nil {
		return err
	}
	return p.archive.Flush()
}

func (p *packer) header(h *tar.Header, info fs.FileInfo) error {
	h.Mode = int64(info.Mode().Perm())
	h.ModTime = info.ModTime()
	if err := p.budget.take(h); err != nil {
		return err
	}
	return p.archive.WriteHeader(h)
}

func (p *packer) entry(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p.skip(name, "it was removed during the copy")
	case err != nil:
		return at(name, err)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		if err != nil {
			return at(name, err)
		}
		return p.header(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}, info)
	case !info.IsDir() && !info.Mode().IsRegular():
		return p.skip(name, "it is a socket, pipe or device")
	}
	// The flags keep a pipe or a terminal that has just taken the file's place from doing harm.
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return at(name, err)
	}
	defer f.Close()
	if !info.IsDir() {
		return p.file(name, f)
	}
	if err := p.header(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/"}, info); err != nil {
		return err
	}
	return p.children(root, name, f)
}

func (p *packer) skip(name, why string) error {
	note := at(name, errors.New(why)).Error()
	if p.skipped != nil {
		p.skipped(note)
	}
	return p.comment(skippedPrefix + note)
}

// children reads a folder in batches, since it may hold any number of names.
func (p *packer) children(root *os.Root, name string, folder *os.File) error {
	for {
		names, err := folder.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return at(name, err)
		}
		for _, child := range names {
			if err := p.entry(root, path.Join(name, child)); err != nil {
				return err
			}
		}
	}
}

func (p *packer) file(name string, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return at(name, err)
	}
	if !info.Mode().IsRegular() {
		return at(name, errors.New("it is not a regular file"))
	}
	if err := p.header(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size()}, info); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.archive, io.LimitReader(f, info.Size()), p.buffer)
	if err == nil && n < info.Size() {
		err = errors.New("it shrank during the copy; try again")
	}
	return at(name, err)
}
