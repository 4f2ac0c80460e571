package cli

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
)

// captureScript runs $wakeful_command and saves its stdout and stderr to two files. The
// streams go through pipes for two reasons: a command that opens /dev/stdout would truncate a
// file, and a failed write would go unnoticed. Descriptor 5 carries status reports, and closes
// when both files are complete. A background job can hold the pipes open forever, so the
// script also stops waiting once neither cat is running or blocked on the disk.
const captureScript = `mkdir -m 700 "$wakeful_dir" || exit
touch "$wakeful_dir"/{stdout,stderr}
wakeful_waits() {
  [[ -e $wakeful_dir/$1.pid ]] && ! grep -qs ') [RD] ' "/proc/$(<"$wakeful_dir/$1.pid")/stat"
}
{
  while read -r line; do
    echo "$line"
    [[ $line == status* ]] && break
  done
  while true; do
    if read -r -t 1 line; then
      echo "$line"
    elif (($? <= 128)); then
      break
    elif wakeful_waits stdout && wakeful_waits stderr; then
      echo background
      break
    fi
  done
} < <(
  exec 5>&1 2>/dev/null
  wakeful_keep() {
    ulimit -S -f $((wakeful_limit / 1024))
    (echo "$BASHPID" >"$wakeful_dir/$1.pid"; exec cat >"$wakeful_dir/$1") || echo cut >&5
  }
  { { (eval "$wakeful_command") 2>&1 >&3 3>&- 5>&-; echo "status $?" >&5; } | wakeful_keep stderr; } 3>&1 | wakeful_keep stdout
)
`

// deliverScript prints each file's size, and the file itself if both are sure to fit
// in a tool's result. A larger one is put among the outputs, which the server stores.
const deliverScript = `trap 'rm -rf "$wakeful_dir"' EXIT
for stream in stdout stderr; do
  size=$(($(wc -c <"$wakeful_dir/$stream")))
  output=../mnt/session/outputs/${wakeful_dir##*/}.$stream
  if ((size <= 10000)); then
    echo "$stream $size $(head -c "$size" "$wakeful_dir/$stream" | base64 | tr -d '\n')"
  elif head -c "$size" "$wakeful_dir/$stream" >"$output"; then
    echo "$stream $size"
  else
    rm -f "$output"
  fi
done
`

// A capture runs a command and returns all of its output, byte for byte. A tool result cannot
// do that: it is text, mixes both streams and truncates long output.
type capture struct {
	*client.Client
	sessionID, hand string
	interleave      bool // both streams come as standard output, in the order of their writing

	name      string              // of its files
	execution gjson.Result        // the operator's call that ran it
	reports   map[string][]string // the scripts' lines, by their first word
	notes     []string            // what else the server and the sandbox said
}

// run returns the command's exit status. It returns an error if any output is missing.
func (c *capture) run(ctx context.Context, command string, stdout, stderr io.Writer) (status int, err error) {
	c.name = wire.TransferPrefix + rand.Text()
	c.reports = map[string][]string{}
	if c.interleave {
		command = "exec 2>&1; " + command
	}
	if c.execution, err = c.call(ctx, "wakeful_command="+shell.Quote(command)+"\n"+captureScript+deliverScript); err != nil {
		return 0, err
	}
	if !c.reported("status") && !c.reported("stdout") { // it was killed, and what it printed until then is still there
		if _, err := c.call(ctx, "[[ -d $wakeful_dir ]] || exit 0\n"+deliverScript); err != nil {
			return 0, err
		}
	}

	stored, err := c.storedStreams(ctx)
	for _, file := range stored {
		defer c.Conn.DiscardFile(ctx, file.ID)
	}
	if err != nil {
		return 0, err
	}
	err = errors.Join(c.copyStream(ctx, "stdout", stored, stdout), c.copyStream(ctx, "stderr", stored, stderr))
	switch {
	case !c.reported("status"):
		return 0, errors.New("the command did not run to its end")
	case err != nil:
		return 0, err
	case c.reported("cut"):
		return 0, fmt.Errorf("the output is cut: it is over %s or the sandbox's own limit on a file, or the sandbox's disk is full", checkpoint.Size(wire.MaxFileSize))
	case c.reported("background"):
		c.notes = append(c.notes, "The command has left a job running. What that prints from now on is not shown.")
	}
	return strconv.Atoi(strings.Join(c.reports["status"], " "))
}

func (c *capture) reported(word string) bool {
	_, found := c.reports[word]
	return found
}

// call runs a script and records its status reports. All operators share one shell, so a cd or
// an exit in the script must not affect that shell.
func (c *capture) call(ctx context.Context, script string) (gjson.Result, error) {
	settings := fmt.Sprintf("wakeful_dir=${TMPDIR:-/tmp}/%s\nwakeful_limit=%d\n", c.name, wire.MaxFileSize)
	execution, err := c.Execute(ctx, c.sessionID, c.hand, "(\n"+settings+script+")")
	for line := range strings.Lines(terminal.TextOf(execution, "\n")) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case slices.Contains([]string{"status", "cut", "background", "stdout", "stderr"}, words[0]):
			c.reports[words[0]] = words[1:]
		default:
			c.notes = append(c.notes, strings.TrimSpace(line))
		}
	}
	return execution, err
}

// storedStreams returns the streams that were saved as output files, by name.
func (c *capture) storedStreams(ctx context.Context) (map[string]wire.File, error) {
	stored := map[string]wire.File{}
	expected := 0
	for _, stream := range []string{"stdout", "stderr"} {
		if report := c.reports[stream]; len(report) == 1 && report[0] != "0" {
			expected++
		}
	}
	if expected == 0 {
		return stored, nil
	}

	owner := c.sessionID // a borrowed hand has its owner's outputs
	err := c.Each(ctx, client.SessionHands.Under(c.sessionID).Path, url.Values{}, func(hand gjson.Result) bool {
		if lender := hand.Get("from_session_id").Str; hand.Get("name").Str == c.hand && lender != "" {
			owner = lender
		}
		return true
	})
	if err != nil {
		return stored, err
	}
	for file, err := range c.Conn.Outputs(ctx, owner) {
		if err != nil {
			return stored, err
		}
		if stream, ours := strings.CutPrefix(file.Filename, c.name+"."); ours {
			stored[stream] = file
		}
		if len(stored) == expected {
			break
		}
	}
	return stored, nil
}

// copyStream writes stdout or stderr to its destination, and fails if any of it is missing.
func (c *capture) copyStream(ctx context.Context, stream string, stored map[string]wire.File, to io.Writer) error {
	missing := fmt.Errorf("the command's %s could not be brought out of the sandbox, whose disk or outputs may be full", stream)
	report := c.reports[stream]
	if len(report) == 0 {
		return missing
	}
	size := report[0]
	if file, isStored := stored[stream]; isStored && strconv.FormatInt(file.Size, 10) == size {
		file.Filename = stream // as the progress names it
		return c.Conn.Download(ctx, file, to, c.Stderr)
	}
	content, err := base64.StdEncoding.DecodeString(strings.Join(report[1:], ""))
	if err != nil || strconv.Itoa(len(content)) != size {
		return missing
	}
	_, err = to.Write(content)
	return err
}
