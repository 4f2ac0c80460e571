package interpreter

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/wire/script"
)

// Command is the one argument that makes this program a script's process. The process reads a
// [Start] and then an [Order] for each step from its standard input, and writes each step's
// [Report]s to its standard output. Each of these is a line of JSON.
const Command = "wakeful-script"

// Start is the first message to a script's process.
type Start struct {
	Kind   script.Kind
	Source string
	Limits Limits
}

// An Order asks for one step.
type Order struct {
	Logged bool // the log has this step, so its requests and output are not wanted again

	// The parts of the answer. Its value goes as bytes, which need no second parse.
	Request int    `json:",omitempty"`
	Value   []byte `json:",omitempty"`
	Error   string `json:",omitempty"`
}

// A Report holds either one request, or else the rest of what a step did. It has no list, so
// that decoding a hostile one takes little more memory than its text.
type Report struct {
	Request *script.Request `json:",omitempty"`

	Output   string      `json:",omitempty"`
	End      *script.End `json:",omitempty"`
	Requests int         `json:",omitempty"` // how many the script has made in all
	Memory   uint64      `json:",omitempty"` // bytes that the process holds
}

// init runs a script in place of the program, whatever the program's main does.
func init() {
	if len(os.Args) != 2 || os.Args[1] != Command {
		return
	}
	if err := serve(os.Stdin, os.Stdout); err != nil && !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		unix.Exit(1)
	}
	unix.Exit(0) // not os.Exit, which pauses for a second in a binary built with -race
}

func serve(input io.Reader, output io.Writer) error {
	time.Local = time.UTC // every node must compute the same dates
	parent := os.Getppid()
	orders := json.NewDecoder(input)
	var start Start
	if err := orders.Decode(&start); err != nil {
		return err
	}
	watchdog := newWatchdog(start.Limits, parent)
	if err := confine(start.Limits); err != nil {
		return fmt.Errorf("setting the limits of a script's process: %w", err)
	}
	in := New(start.Kind, start.Source)
	buffer := bufio.NewWriter(output)
	reports := json.NewEncoder(buffer)
	reports.SetEscapeHTML(false)
	for {
		var order Order
		if err := orders.Decode(&order); err != nil {
			return err
		}
		watchdog.begin(order.Logged)
		step := in.Step(script.Answer{Request: order.Request, Value: order.Value, Error: order.Error})
		memory := watchdog.finish()
		if order.Logged {
			step.Requests = nil
			step.Output = ""
		}
		for _, request := range step.Requests {
			if err := reports.Encode(Report{Request: &request}); err != nil {
				return err
			}
		}
		if err := reports.Encode(Report{Output: step.Output, End: step.End, Requests: in.Requests(), Memory: memory}); err != nil {
			return err
		}
		if err := buffer.Flush(); err != nil || step.End != nil {
			return err
		}
	}
}
