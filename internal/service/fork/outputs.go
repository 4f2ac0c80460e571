package fork

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// CopyOutputs gives a draft the outputs as they were at the cut.
func (s *Source) CopyOutputs(to *store.Draft) error {
	exact, err := to.CopyOutputs(s.SessionID, s.outputsBefore)
	s.OutputsLost = s.OutputsLost || !exact
	return err
}

// ListOutputs fills in Outputs.
func (s *Source) ListOutputs() error {
	files, exact, err := s.view.OutputsBefore(s.SessionID, s.outputsBefore)
	s.Outputs = files
	s.OutputsLost = s.OutputsLost || !exact
	return err
}

// OpenOutput returns the bytes of one of the Outputs.
func (s *Source) OpenOutput(file wire.File) (io.Reader, error) {
	contents, err := s.view.Contents(file.ID)
	if len(contents) == 0 {
		return nil, cmp.Or(err, ErrChanged)
	}
	return s.view.Open(contents[0]), nil
}

// removalsUnrecorded reports whether a call after the cut may have removed an output and left
// no trace. The first release kept no removed output, and an archive carries none.
func (s *Source) removalsUnrecorded() (bool, error) {
	var next session.Entry // the result of the next call on a sandbox
	err := s.view.Replay(s.SessionID, s.cut, func(e session.Entry) error {
		isResult := slices.Contains([]string{session.AgentToolResult, session.AgentMCPToolResult, session.OperatorResult, session.ProgramResult}, e.Type)
		if !isResult || !gjson.GetBytes(e.Private, "instance").Exists() {
			return nil
		}
		next = e
		return errStopReplay
	})
	if !errors.Is(err, errStopReplay) {
		return false, err
	}
	if !gjson.GetBytes(next.Private, "workspace").Exists() {
		return true, nil // as in every result that the first release logged
	}
	copies, err := s.view.Entries(s.SessionID, session.Query{After: next.Seq, Types: []string{session.Forked}})
	return slices.ContainsFunc(copies, func(e session.Entry) bool { return wire.As[wire.Forked](e.Private).Imported }), err
}
