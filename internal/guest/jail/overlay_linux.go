package jail

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// open returns the options that mount the overlay. They name its folders by descriptors,
// which need no escaping and still work after the set-up loses access to the paths.
func (o *Overlay) open() (string, error) {
	var paths []string
	for _, dir := range append([]string{o.Upper, o.Work}, o.Lower...) {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", pathError("open", dir, err)
		}
		paths = append(paths, fmt.Sprint("/proc/self/fd/", fd))
	}
	return fmt.Sprintf("userxattr,upperdir=%s,workdir=%s,lowerdir=%s", paths[0], paths[1], strings.Join(paths[2:], ":")), nil
}

const libraryDir = OwnDir + "/lib"

// libraries returns the shared libraries that this process has loaded.
var libraries = sync.OnceValues(func() (found []Mount, _ error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(maps)) {
		_, path, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), " (deleted)"), " /")
		name := filepath.Base(path)
		if !strings.Contains(name, ".so") || slices.ContainsFunc(found, func(m Mount) bool { return m.Source == "/"+path }) {
			continue
		}
		if library, err := elf.Open("/" + path); err == nil {
			if names, _ := library.DynString(elf.DT_SONAME); len(names) > 0 && !strings.HasPrefix(name, "ld-") {
				name = names[0]
			}
			library.Close()
			found = append(found, Mount{"/" + path, libraryDir + "/" + name})
		}
	}
	return found, nil
})

// useHostLibraries makes a dynamically linked program run on the host's loader and
// libraries. An image's libraries may be the wrong ones, and commands can replace them.
func (o *setupRequest) useHostLibraries() error {
	found, err := libraries()
	i := slices.IndexFunc(found, func(m Mount) bool { return strings.HasPrefix(m.Target, libraryDir+"/ld-") })
	if i >= 0 {
		o.Shown = slices.Concat(o.Shown, found)
		o.Args = []string{o.Args[0], "--library-path", libraryDir, "--argv0", o.Args[0], o.Path}
		o.Path = found[i].Target
	}
	return err
}
