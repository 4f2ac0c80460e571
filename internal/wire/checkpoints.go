package wire

// A WorkdirEffect is what a call means for its sandbox's next checkpoint. It is in
// the private data of the call's result, as "workspace".
type WorkdirEffect string

// The effects of a call.
const (
	// SaveDue says that a checkpoint follows, ahead of the thread's next call.
	SaveDue WorkdirEffect = "changed"
	// WorkdirUnchanged says that the last checkpoint still holds.
	WorkdirUnchanged WorkdirEffect = "unchanged"
	// SaveDeferred says that a checkpoint follows by the end of the turn. It is the only
	// effect in logs from before there was a checkpoint for each call.
	SaveDeferred WorkdirEffect = ""
)

// A CheckpointEntry is what the server reads and writes in the data of a
// checkpoint.saved or checkpoint.failed entry.
type CheckpointEntry struct {
	Sandbox string `json:"sandbox,omitempty"` // as in its [Hand]
	Number  int    `json:"turn"`              // checkpoints were first numbered by their turns
	Root    string `json:"root,omitempty"`

	// Lacks counts the calls that may have changed the workdir, ended before this entry, and
	// are left to the next checkpoint.
	Lacks int `json:"lacks,omitempty"`

	Cause string `json:"cause,omitempty"`
	Final bool   `json:"final,omitempty"` // no further attempt follows

	// Background says that the server took the checkpoint for background jobs, and no harness
	// asked for it.
	Background bool `json:"background,omitempty"`
}

// Describe names a part of the hand for a client, as in "The sandbox of the hand gpu".
func (h Hand) Describe(part string) string {
	if h.Name == MainHand {
		return part
	}
	return part + " of the hand " + h.Name
}
