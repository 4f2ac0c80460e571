package proc

import "time"

// Activity is what a tree's descendants have done so far. Only the difference between
// two readings has a meaning.
type Activity struct {
	Processes int           `json:"processes"` // running now, not counting the shells and the resident programs
	CPU       time.Duration `json:"cpu"`
	Bytes     int64         `json:"bytes"` // read and written, by way of files, pipes or sockets
}
