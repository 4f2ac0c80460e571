package wire

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/session"
)

func finishToolConfig(c *session.ToolConfig) error {
	if c.Type != "" && c.Type != c.Name {
		return Invalid("type", "must be %q, like the name", c.Name)
	}
	c.Type = c.Name
	if c.AllowedDomains != nil && c.BlockedDomains != nil {
		return Invalid("blocked_domains", "cannot be combined with allowed_domains")
	}
	if err := checkHosts("allowed_domains", c.AllowedDomains, domain); err != nil {
		return err
	}
	return checkHosts("blocked_domains", c.BlockedDomains, domain)
}

// These lengths are checked outside the patterns, because a counted repeat of a Unicode
// class takes megabytes to compile, also in every sandbox's guest.
const maxHost, maxPath = 260, 512

var (
	domain      = regexp.MustCompile(`^[\pL\pN_.-]+(/\S*)?$`)
	hostPattern = regexp.MustCompile(`^(\*\.)?[\pL\pN_.-]+(:\d{1,5})?$`)
)

func checkHosts(path string, hosts []string, valid *regexp.Regexp) error {
	for _, host := range hosts {
		if name, below, _ := strings.Cut(host, "/"); len(name) > maxHost || len(below) > maxPath || !valid.MatchString(host) {
			return Invalid(path, "%s is not a host name such as docs.example.com", Quote(host))
		}
	}
	return nil
}

var countryCode = regexp.MustCompile(`^([A-Z]{2})?$`)

func checkLocation(l *session.UserLocation) error {
	if !countryCode.MatchString(l.Country) {
		return Invalid("country", "must be two capital letters, such as DE")
	}
	return nil
}

func finishURLSources(s *session.URLSources) error {
	if s.UserInput != nil && s.UserInput.Tools != nil {
		return Invalid("user_input", "must be all or none")
	}
	if !slices.ContainsFunc([]*session.URLSource{s.UserInput, s.ClientToolResults, s.ServerToolResults}, func(s *session.URLSource) bool {
		return s == nil || s.Type != "none"
	}) {
		return Invalid("", "leaves no source of URLs; disable web_fetch instead")
	}
	return nil
}

// checkURLSources makes sure that the sources name only tools that can be one.
func checkURLSources(s *session.URLSources, tools session.Tools) error {
	if s == nil {
		return nil
	}
	custom := func(name string) bool {
		return slices.ContainsFunc(tools, func(t session.Tool) bool { return t.Name == name })
	}
	web := func(name string) bool { return name == session.WebFetch || name == session.WebSearch }
	return cmp.Or(
		checkURLSource(s.ClientToolResults, "client_tool_results", "one of the custom tools", custom),
		checkURLSource(s.ServerToolResults, "server_tool_results", "web_fetch or web_search", web))
}

func checkURLSource(s *session.URLSource, field, want string, known func(string) bool) error {
	if s == nil {
		return nil
	}
	for _, t := range s.Tools {
		if !known(t.Name) {
			return Invalid("", "web_fetch's url_sources.%s names %s, which is not %s", field, Quote(t.Name), want)
		}
	}
	return nil
}
