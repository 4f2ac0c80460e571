// Package export writes a session as one stream, an archive, and imports such a stream
// as untrusted input. The format is described in docs/reference/export-format.md. Neither side's
// memory grows with the log or the workdir.
package export

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/wire"
)

// Archives that were written must open for ever: change nothing of the format
// without a new version.
const (
	format  = "wakeful-session"
	version = 2 // which added the outputs

	manifestName    = "manifest.json"
	logPrefix       = "log/"
	blobPrefix      = "blobs/"
	outputPrefix    = "outputs/"
	checkpointsName = "checkpoints.json"
	digestName      = "digest"
)

func logName(part int) string { return fmt.Sprintf("%s%06d.jsonl", logPrefix, part) }

// A tar header needs a member's size, so the log goes in parts of about this.
const partSize = 1 << 20

// Limits on what is read.
const (
	maxManifest    = 1 << 20
	maxPart        = 96 << 20 // the largest message, with its scaled images
	maxLog         = 2 << 30
	maxEntries     = 5_000_000
	maxCheckpoints = 1_000_000            // one for each call that changed files
	maxList        = 128 * maxCheckpoints // bytes
	maxValues      = 500_000              // in one entry
	maxDepth       = 256
	maxMembers     = 16_000_000

	// workdirsInAll bounds an archive: besides the log, it may hold this many times the size
	// limit of one workdir.
	workdirsInAll = 8

	// maxSkew is how far ahead the clock of the exporting server may be.
	maxSkew = 10 * time.Minute
)

// A Manifest opens an archive.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	fork.Origin
	wire.Labels
}

// A line is an entry of the log.
type line struct {
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Time     wire.Time       `json:"time"`
	Thread   string          `json:"thread,omitempty"`
	Surfaced bool            `json:"surfaced,omitempty"`
	Body     json.RawMessage `json:"body,omitempty"`
	Private  json.RawMessage `json:"private,omitempty"`
}
