package wire

// TerminalOpened is the data of a [session.TerminalOpened] entry, whose id is the terminal's.
type TerminalOpened struct {
	Hand    string `json:"hand"`   // its name
	KeyID   string `json:"key_id"` // who opened it
	Command string `json:"command,omitempty"`
}

// TerminalOutput is the data of a [session.TerminalOutput] entry.
type TerminalOutput struct {
	ID      string `json:"id"`
	Omitted int64  `json:"omitted_bytes,omitempty"` // how much was shown before Data, and not recorded
	Data    []byte `json:"data"`
}

// TerminalClosed is the data of a [session.TerminalClosed] entry.
type TerminalClosed struct {
	ID string `json:"id"`
	TerminalEnd
}

// TerminalEnd says how a terminal ended, and how much it showed.
type TerminalEnd struct {
	ExitStatus   *int   `json:"exit_status"`
	Reason       string `json:"reason,omitempty"` // why there is no exit status
	ShownBytes   int64  `json:"shown_bytes"`
	OmittedBytes int64  `json:"omitted_bytes"` // the part of those that was not recorded
}

// A Terminal is the record of a terminal as the API shows it.
type Terminal struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	TerminalOpened
	CreatedAt Time  `json:"created_at"`
	ClosedAt  *Time `json:"closed_at"`
	TerminalEnd
}

// A SandboxFile is one name in a folder of a sandbox.
type SandboxFile struct {
	Type       string `json:"type"` // file, directory, symlink or other
	Name       string `json:"name"`
	SizeBytes  int64  `json:"size_bytes"`
	Mode       string `json:"mode"` // in octal
	ModifiedAt Time   `json:"modified_at"`
	Target     string `json:"target,omitempty"` // of a symlink
}
