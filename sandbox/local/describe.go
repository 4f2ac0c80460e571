package local

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"sync"

	"github.com/wakeful/wakeful/sandbox"
)

// System implements [sandbox.Describer].
func (p *Provider) System(image string) sandbox.System {
	name := hostName()
	if unpacked := p.images[cmp.Or(image, p.cfg.Images[0])]; unpacked != nil {
		name = unpacked.name()
	}
	return sandbox.System{Name: name + ", " + runtime.GOARCH, Unisolated: p.cfg.Unisolated, SavesHome: true}
}

var hostName = sync.OnceValue(func() string { return distribution(readText("/etc/os-release")) })

// name returns the image's distribution. It follows no link that leads out of the image.
func (i *image) name() string {
	root, err := os.OpenRoot(i.root)
	if err != nil {
		return distribution("")
	}
	defer root.Close()
	release, _ := root.ReadFile("etc/os-release") // an image need not have one
	return distribution(string(release))
}

var prettyName = regexp.MustCompile(`(?m)^PRETTY_NAME="?([^"\n]{1,100})`)

// distribution returns the system that an os-release file names.
func distribution(release string) string {
	if match := prettyName.FindStringSubmatch(release); match != nil {
		return match[1]
	}
	return runtime.GOOS
}
