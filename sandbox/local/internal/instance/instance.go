// Package instance is the process of a local sandbox: what it is started with, how
// it takes the program over to become the guest, and how a server finds and ends it.
//
// Go initializes a package as soon as its imports are ready. This one must import
// little, above all no net/http, or every sandbox pays for the server's start-up too.
package instance

// A program that has this Name and no arguments, with a [guest.Config] as JSON in
// ConfigVariable, becomes a guest.
const (
	Name           = "wakeful-hand"
	ConfigVariable = "WAKEFUL_HAND"
)

// The descriptors that a guest inherits.
const (
	socketFD = 3 + iota
	lockFD
	originFD
	ProgramFD
	MemoryEventsFD
)
