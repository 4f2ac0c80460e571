package shell

import (
	"slices"
	"unicode"
)

// A frameCounter tells a progress bar from text that holds carriage returns, such
// as a file whose lines end in CR, which a terminal would overwrite. A frame is
// what a CR ends. A bar draws frame after frame on one line, with the same letters.
type frameCounter struct {
	letters, previous []rune // of this frame, and of the last one on this line
	begun             bool   // this frame is not empty
	hasPrevious       bool

	alike, different int // frames, each compared with the one before

	started bool
	crOnly  bool // so far, the output could be a file whose lines end in CR
}

func (f *frameCounter) add(c rune) {
	if !f.started {
		f.started = true
		f.crOnly = c != '\r'
	}
	switch c {
	case '\n':
		f.crOnly = false
		f.hasPrevious = false
		f.beginFrame()
	case '\r':
		if f.begun {
			f.endFrame()
		}
	default:
		f.begun = true
		if unicode.IsLetter(c) && len(f.letters) < screenColumns {
			f.letters = append(f.letters, c)
		}
	}
}

func (f *frameCounter) beginFrame() {
	f.letters = f.letters[:0]
	f.begun = false
}

func (f *frameCounter) endFrame() {
	switch {
	case !f.hasPrevious:
	case slices.Equal(f.letters, f.previous):
		f.alike++
	default:
		f.different++
	}
	f.previous = append(f.previous[:0], f.letters...)
	f.hasPrevious = true
	f.beginFrame()
}

func (f *frameCounter) isProgressBar() bool { return !f.crOnly && f.alike > f.different }
