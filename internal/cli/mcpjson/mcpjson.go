// Package mcpjson reads a project's .mcp.json, in which Claude Code lists MCP servers, and
// translates each server to the URL by which an agent names it.
//
// The file is not trusted, and this package never reads the environment. A variable in a
// command is left for the sandbox to expand, where a secret is only a placeholder.
package mcpjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// File is the file's name, at the top of a project.
const File = ".mcp.json"

// Limits on the file.
const (
	MaxSize    = 1 << 20
	maxServers = 100
)

// A Server is one of the file's servers.
type Server struct {
	session.MCPServer
	Notes   []string // on what will work otherwise than the file says
	Problem error    // why it cannot be used; it then has only a name
}

// An entry is a server as the file writes it.
type entry struct {
	Type     string
	Command  string
	Args     []string
	Env      map[string]string
	URL      string
	Headers  map[string]string
	Disabled bool
}

// Parse returns the file's servers, sorted by name. A mistake in one server costs only that one.
func Parse(data []byte) (servers []Server, err error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is over the limit of %d MiB", MaxSize>>20)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(bytes.ToValidUTF8(data, nil), data) {
		return nil, errors.New("it is not UTF-8; save it in that encoding")
	}
	var file struct {
		Servers map[string]json.RawMessage `json:"mcpServers"`
	}
	err = json.Unmarshal(data, &file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && len(bytes.TrimSpace(data)) > 0 {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w; it must be plain JSON, with no comments or trailing commas", line, err)
	}
	if err != nil || file.Servers == nil {
		return nil, errors.New(`it must have the form {"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}`)
	}
	if len(file.Servers) > maxServers {
		return nil, fmt.Errorf("it has more than %d servers", maxServers)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Servers)) {
		server := Server{MCPServer: session.MCPServer{Type: "url", Name: name}}
		if err := server.read(file.Servers[name]); err != nil {
			server = Server{MCPServer: session.MCPServer{Name: name}, Problem: err}
		}
		servers = append(servers, server)
	}
	return servers, nil
}

func (s *Server) read(raw json.RawMessage) error {
	e, err := s.decode(raw)
	switch {
	case err != nil:
		return err
	case e.Disabled:
		return errors.New("it is disabled")
	case e.Command != "" && e.URL != "":
		return errors.New("it has both a command and a url; keep one")
	case e.Type == "stdio", e.Type == "" && e.URL == "":
		err = s.readStdio(e)
	case slices.Contains([]string{"", "http", "streamable-http", "sse"}, e.Type):
		err = s.readRemote(e)
	default:
		return fmt.Errorf("its type is %s, and Wakeful has only stdio, http and sse", wire.Quote(e.Type))
	}
	if err != nil {
		return err
	}
	return wire.Decode(wire.JSON(s.MCPServer), new(session.MCPServer))
}

// decode reads the fields that Wakeful knows, and notes the others.
func (s *Server) decode(raw json.RawMessage) (e entry, _ error) {
	var given map[string]json.RawMessage
	if json.Unmarshal(raw, &given) != nil {
		return e, errors.New("it must be an object")
	}
	fields := map[string]struct {
		into any
		kind string
	}{
		"type":     {&e.Type, "a string"},
		"command":  {&e.Command, "a string"},
		"args":     {&e.Args, "a list of strings"},
		"env":      {&e.Env, "an object of strings"},
		"url":      {&e.URL, "a string"},
		"headers":  {&e.Headers, "an object of strings"},
		"disabled": {&e.Disabled, "true or false"},
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field, known := fields[name]
		if !known {
			s.note("the field %s has no effect here", wire.Quote(name))
		} else if json.Unmarshal(given[name], field.into) != nil {
			return e, fmt.Errorf("%s must be %s", name, field.kind)
		}
	}
	return e, nil
}

// secretName matches the variables that usually hold a secret.
var secretName = regexp.MustCompile(`(?i)^([a-z_]\w*)?(token|key|secret|password|_pat)$`)

func (s *Server) readStdio(e entry) error {
	e.Command = strings.TrimSpace(e.Command)
	if e.Command == "" {
		return errors.New("it has no command")
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		value := e.Env[name]
		if name == "" || strings.HasPrefix(name, "-") || strings.ContainsAny(name, "=$") {
			return fmt.Errorf("env has %s, which is not a variable's name", wire.Quote(name))
		}
		if secretName.MatchString(name) && value != "" && !variable.MatchString(value) {
			s.note("%s looks like a secret, so its value comes from a vault (--vault) and not from the file", name)
			value = "${" + name + "}"
		}
		words = append(words, quote(name)+"="+shellWord(value))
	}
	if len(words) > 0 {
		words = slices.Insert(words, 0, "env")
	}
	if strings.Contains(variable.ReplaceAllString(e.Command, ""), "=") {
		return errors.New("its command must be only a program; put variables in env, and arguments in args")
	}
	for _, word := range append([]string{e.Command}, e.Args...) {
		words = append(words, shellWord(word))
	}
	s.URL = session.StdioPrefix + strings.Join(words, " ")
	return nil
}

// readRemote takes each variable's default. A URL is stored and shown, so it must not get the
// value of a variable of the user's.
func (s *Server) readRemote(e entry) (err error) {
	s.URL = variable.ReplaceAllStringFunc(e.URL, func(reference string) string {
		parts := variable.FindStringSubmatch(reference)
		if parts[2] == "" {
			err = fmt.Errorf("its url has ${%s}, and no variable of yours is read; give a default, as in ${%[1]s:-VALUE}", parts[1])
		}
		return parts[3]
	})
	if err == nil && !strings.HasPrefix(s.URL, "https://") && !strings.HasPrefix(s.URL, "http://") {
		return errors.New("its url must begin with https:// or http://")
	}
	if !isVisible(s.URL) {
		return errors.New("its url has a character that cannot be shown")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		if strings.EqualFold(name, "Authorization") {
			s.note("its token comes from a vault's credential for this URL (--vault), and not from the file")
		} else {
			s.note("the header %s is not sent", wire.Quote(name))
		}
	}
	return err
}

func (s *Server) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}
