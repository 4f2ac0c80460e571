package sandbox

// A Describer is a [Provider] whose sandboxes have Wakeful's folders and proxy, so that a
// model can be told where it is. The model is told nothing about the sandboxes of other
// providers.
type Describer interface {
	// System describes the sandboxes of an image, which is empty for the default one.
	System(image string) System
}

// A System is the machine on which a sandbox's commands run.
type System struct {
	Name string // such as "Debian GNU/Linux 12 (bookworm), amd64"

	// Unisolated says that commands have the server's own files and network.
	Unisolated bool

	// SavesHome says that tools install in the home folder, and that checkpoints hold it.
	SavesHome bool
}
