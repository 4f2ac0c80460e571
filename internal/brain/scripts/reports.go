package scripts

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/brain/scripts/interpreter"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
)

// maxReport fits the largest request, and so also a step's output with every byte escaped.
const maxReport = script.MaxRequestBytes + 4<<10

var errBadReport = errors.New("its process sent a bad report")

// A reportReader reads what a script's process sends. It checks every limit again, so that even
// a script that has taken over its process can put nothing else in the log.
type reportReader struct {
	input *bufio.Reader

	requests     int
	requestBytes int
	outputBytes  int
	memory       uint64 // as last reported
}

func newReportReader(input io.Reader) *reportReader {
	return &reportReader{input: bufio.NewReader(input)}
}

// readStep returns one step's requests, output and end. For a logged step, only an end may come.
func (r *reportReader) readStep(logged bool) (script.Progress, error) {
	var requests []script.Request
	for {
		report, err := r.read()
		if err != nil {
			return script.Progress{}, err
		}
		if report.Request == nil {
			if err := r.acceptRest(report, logged); err != nil {
				return script.Progress{}, fmt.Errorf("%w: %w", errBadReport, err)
			}
			return script.Progress{Requests: requests, Output: report.Output, End: report.End}, nil
		}
		if err := r.acceptRequest(*report.Request, logged); err != nil {
			return script.Progress{}, fmt.Errorf("%w: %w", errBadReport, err)
		}
		requests = append(requests, *report.Request)
	}
}

// read keeps no buffer between reports, since a process may wait long after one large report.
func (r *reportReader) read() (interpreter.Report, error) {
	var report interpreter.Report
	var line []byte
	for more := true; more; {
		part, isPrefix, err := r.input.ReadLine()
		if err != nil {
			return report, err
		}
		if len(line)+len(part) > maxReport {
			return report, fmt.Errorf("%w: it is too long", errBadReport)
		}
		line = append(line, part...)
		more = isPrefix
	}
	if !utf8.Valid(line) || json.Unmarshal(line, &report) != nil {
		return report, fmt.Errorf("%w: it is not the expected JSON", errBadReport)
	}
	return report, nil
}

func (r *reportReader) acceptRequest(request script.Request, logged bool) error {
	r.requests++
	r.requestBytes += len(request.Input)
	switch {
	case logged || request.Number != r.requests:
		return errors.New("a request is out of order")
	case r.requests > script.MaxRequests || r.requestBytes > script.MaxRequestBytes:
		return errors.New("the requests are over their limit")
	case request.Name == "" || len(request.Name) > interpreter.MaxName:
		return errors.New("a request has a bad name")
	case !bytes.HasPrefix(request.Input, []byte("{")) || !isCompactAndShallow(request.Input):
		return errors.New("a request has a bad input")
	}
	return nil
}

func (r *reportReader) acceptRest(report interpreter.Report, logged bool) error {
	r.outputBytes += len(report.Output)
	r.memory = report.Memory
	if logged {
		if report.Requests < r.requests || report.Requests > script.MaxRequests {
			return errors.New("the count of requests is wrong")
		}
		r.requests = report.Requests
	}
	end := report.End
	switch {
	case r.outputBytes > script.MaxOutput:
		return errors.New("the output is over its limit")
	case end == nil:
		return nil
	case len(end.Error) > interpreter.MaxError || len(end.Value) > script.MaxOutput:
		return errors.New("the end is over its limit")
	case end.Value != nil && (end.Error != "" || !isCompactAndShallow(end.Value)):
		return errors.New("the end has a bad value")
	}
	return nil
}

func isCompactAndShallow(value json.RawMessage) bool {
	var compact bytes.Buffer
	return !wire.TooDeep(value) && json.Compact(&compact, value) == nil && compact.Len() == len(value)
}
