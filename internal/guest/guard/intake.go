package guard

import (
	"fmt"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/quota/disk"
)

// An Intake applies the commands' free-space floor to what the guest itself writes, such as
// a restored workdir.
type Intake struct {
	path string
	free int64 // free bytes when the intake began
}

// NewIntake returns an Intake for the file system that holds path.
func NewIntake(path string) Intake {
	space, _ := disk.Stat(path) // the zero space has no limits
	return Intake{path: path, free: space.Bytes.Free}
}

// Admit fails if there is no room for so many more bytes.
func (in Intake) Admit(bytes int64) error {
	space, _ := disk.Stat(in.path) // likewise
	room := space.Bytes
	left := room.Free - bytes
	if room.Size > 0 && left < room.Floor(in.free-left) || space.Files.Free < space.Files.LowestFloor() {
		return fmt.Errorf("the disk is nearly full, and what is left (%s) is kept for the server and other sandboxes", checkpoint.Size(room.Free))
	}
	return nil
}
