package kubernetes

import (
	"cmp"

	"github.com/wakeful/wakeful/sandbox"
)

// System implements [sandbox.Describer].
func (p *Provider) System(image string) sandbox.System {
	return sandbox.System{Name: "Linux, from the image " + cmp.Or(image, p.cfg.Images[0]), SavesHome: true}
}
