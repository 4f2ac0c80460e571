package skill

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on one version of a skill, unpacked.
const (
	MaxFiles = 2000
	MaxSize  = 100 << 20

	maxPath = 1024
)

// A File is one file of a skill.
type File struct {
	Path       string
	Executable bool
	Open       func() (io.ReadCloser, error)
}

// A Bundle is a skill whose paths and manifest have been checked.
type Bundle struct {
	Card
	Files []File // with paths below the manifest's folder
}

// ReadUpload is [Read] for the files of a form, which may be one zip. The reader all holds
// their bytes, one after another.
func ReadUpload(files []File, all *io.SectionReader) (_ *Bundle, err error) {
	magic := make([]byte, 2)
	if _, short := all.ReadAt(magic, 0); len(files) == 1 && short == nil && string(magic) == "PK" {
		if files, err = unzip(all, all.Size()); err != nil {
			return nil, err
		}
	}
	return Read(files)
}

// ReadStored is [Read] for the zip of a skill that a server has stored.
func ReadStored(archive []byte) (*Bundle, error) {
	files, err := unzip(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	return readWith(files, parseStored)
}

// unzip lists an archive's files. It fails for a link, and for more or larger files than a
// skill may have; the zip reader limits each file to its stated size.
func unzip(archive io.ReaderAt, size int64) (files []File, err error) {
	// The reader holds an archive's whole directory in memory.
	budget := &budgetReader{archive, 4 * MaxFiles * maxPath}
	r, err := zip.NewReader(budget, size)
	if errors.Is(err, errTooMany) {
		return nil, err
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // Read names such a path
		return nil, fmt.Errorf("the archive cannot be read: %w", err)
	}
	budget.left = math.MaxInt64

	var total uint64
	for _, f := range r.File {
		total += min(f.UncompressedSize64, MaxSize+1)
		switch mode := f.Mode(); {
		case total > MaxSize:
			return nil, fmt.Errorf("the skill is over the limit of %d MB, unpacked", MaxSize>>20)
		case mode.IsDir() || strings.HasSuffix(f.Name, `\`):
		case !mode.IsRegular():
			return nil, fmt.Errorf("%.200q is a link or a device, which could lead outside the skill; pack the file itself", f.Name)
		case f.Flags&1 != 0:
			return nil, fmt.Errorf("%.200q is encrypted; pack the skill without a password", f.Name)
		default:
			files = append(files, File{f.Name, mode&0o100 != 0, f.Open})
		}
	}
	return files, nil
}

var errTooMany = fmt.Errorf("the skill is over the limit of %d files", MaxFiles)

type budgetReader struct {
	io.ReaderAt
	left int64
}

func (m *budgetReader) ReadAt(p []byte, at int64) (int, error) {
	m.left -= int64(len(p))
	if m.left < 0 {
		return 0, errTooMany
	}
	return m.ReaderAt.ReadAt(p, at)
}

// Read makes a skill of files, which may all lie in a folder or two. It leaves out
// what macOS and Windows add to an archive.
func Read(given []File) (*Bundle, error) { return readWith(given, Parse) }

func readWith(given []File, parseCard func(start []byte, folder string) (Card, error)) (*Bundle, error) {
	files, err := cleanFiles(given)
	if err != nil {
		return nil, err
	}
	depth := func(f File) int { return strings.Count(f.Path, "/") }
	manifests := slices.DeleteFunc(slices.Clone(files), func(f File) bool { return !strings.EqualFold(path.Base(f.Path), Manifest) })
	if len(manifests) == 0 {
		return nil, fmt.Errorf("there is no %s among the files", Manifest)
	}
	manifest := slices.MinFunc(manifests, func(a, b File) int { return depth(a) - depth(b) })
	folder, _ := path.Split(manifest.Path)

	b := new(Bundle)
	taken := map[string]bool{}
	for _, f := range files {
		inside, ok := strings.CutPrefix(f.Path, folder)
		if !ok {
			return nil, fmt.Errorf("%.200q lies outside %q, the folder of %s; upload one skill at a time", f.Path, folder, Manifest)
		}
		if f.Path == manifest.Path {
			inside = Manifest
		}
		f.Path = inside
		if taken[inside] {
			return nil, fmt.Errorf("%.200q appears twice; give each file its path within the skill as its name", inside)
		}
		taken[inside] = true
		b.Files = append(b.Files, f)
	}
	for _, f := range b.Files {
		for dir := path.Dir(f.Path); dir != "."; dir = path.Dir(dir) {
			if taken[dir] {
				return nil, fmt.Errorf("%.200q is both a file and a folder", dir)
			}
		}
	}

	text, err := manifest.Open()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", Manifest, err)
	}
	defer text.Close()
	start, err := io.ReadAll(io.LimitReader(text, MaxFrontMatter))
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", Manifest, err)
	}
	b.Card, err = parseCard(start, strings.Trim(path.Base(folder), "."))
	return b, err
}

func cleanFiles(given []File) (files []File, err error) {
	for _, f := range given {
		name := strings.ReplaceAll(f.Path, `\`, "/")
		segments := strings.Split(name, "/")
		last := segments[len(segments)-1]
		f.Path = path.Clean(name)
		switch {
		case path.IsAbs(name) || slices.Contains(segments, "..") || strings.HasSuffix(segments[0], ":"):
			return nil, fmt.Errorf("%.200q points outside the skill's folder", name)
		case slices.Contains(segments, "__MACOSX") || slices.Contains(segments, ".git") || strings.HasPrefix(last, "._") || last == ".DS_Store" || last == "Thumbs.db":
		case f.Path == "." || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
			return nil, fmt.Errorf("%.200q is not a file's name in UTF-8", name)
		case len(name) > maxPath || slices.ContainsFunc(segments, func(s string) bool { return len(s) > 255 }):
			return nil, fmt.Errorf("%.200q is over the limit of %d bytes for a path, or of 255 for a name", name, maxPath)
		case len(files) == MaxFiles:
			return nil, errTooMany
		default:
			files = append(files, f)
		}
	}
	return files, nil
}
