package egress

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

const (
	maxBuffered = 256 << 10 // a body up to this size keeps its Content-Length
	maxBasic    = 16 << 10
)

var errHeaderGrowth = &Refusal{Reason: "the request's headers are too large with the secrets in them: use each placeholder once"}

func (g *Grant) secretsAt(t target) (secrets []Secret) {
	for _, s := range g.Secrets {
		if s.Value != "" && s.Placeholder != "" && s.Hosts.Allows(t.host, t.port) {
			secrets = append(secrets, s)
		}
	}
	return secrets
}

// redactions maps each secret that a host may know to what the sandbox sees instead. It leaves
// out the secrets of other hosts, which this host could otherwise guess by watching which
// bytes the redactor holds back.
func (g *Grant) redactions(t target) map[string]string {
	redactions := map[string]string{}
	for _, repo := range g.repositoriesAt(t) {
		repo.addRedactions(redactions)
	}
	for _, s := range g.secretsAt(t) {
		redactions[s.Value] = s.Placeholder
		redactions[strings.TrimSpace(s.Value)] = s.Placeholder // as it arrives in a header
	}
	return redactions
}

func (x *exchange) addCredentials(grant *Grant, repo *Repository) error {
	if repo != nil && repo.Token != "" {
		x.authorizeGit(repo)
		return nil
	}
	if !grant.Allows(x.target.host, x.target.port) {
		return nil
	}
	secrets := slices.DeleteFunc(grant.secretsAt(x.target), Secret.onlySigns)
	if err := x.swapHeaders(forHeaders(secrets)); err != nil {
		return err
	}
	if x.signature != nil {
		return x.signAgain(x.signature) // the body is signed, and stays as it is
	}
	return x.swapBody(slices.DeleteFunc(secrets, func(s Secret) bool { return !s.Body }))
}

func forHeaders(secrets []Secret) []Secret {
	return slices.DeleteFunc(slices.Clone(secrets), func(s Secret) bool { return !s.Header })
}

func (x *exchange) swapHeaders(secrets []Secret) error {
	if len(secrets) == 0 {
		return nil
	}
	if err := x.swapBasic(secrets); err != nil {
		return err
	}
	room := maxHeader
	for _, values := range x.out.Header {
		for i, value := range values {
			found, growth := x.find(secrets, value)
			if len(found) == 0 {
				continue
			}
			room -= growth
			if room < 0 {
				return errHeaderGrowth
			}
			for _, s := range found {
				if strings.ContainsFunc(s.Value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
					return refuse("the secret of %s has a line break or a control character, so it cannot go in a header: store it without one", s.ID)
				}
			}
			values[i] = swapper(found).String(value)
		}
	}
	return nil
}

func (x *exchange) swapBasic(secrets []Secret) error {
	scheme, encoded, _ := strings.Cut(x.out.Header.Get("Authorization"), " ")
	encoded = strings.TrimSpace(encoded)
	login, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if !strings.EqualFold(scheme, "Basic") {
		return nil
	}
	found, growth := x.find(secrets, string(login))
	if len(found) == 0 {
		return nil
	}
	if len(login)+growth > maxBasic {
		return errHeaderGrowth
	}
	x.setBasic(swapper(found).String(string(login)), encoded)
	return nil
}

// setBasic sets a Basic login. If the host echoes the login's base64, the sandbox sees
// replacement instead.
func (x *exchange) setBasic(login, replacement string) {
	encoded := base64.StdEncoding.EncodeToString([]byte(login))
	x.out.Header.Set("Authorization", "Basic "+encoded)
	x.redactions[encoded] = replacement
}

// find returns the secrets whose placeholders are in text, and at most how many bytes swapping
// them adds. It marks those secrets as used.
func (x *exchange) find(secrets []Secret, text string) (found []Secret, growth int) {
	for _, s := range secrets {
		if n := strings.Count(text, s.Placeholder); n > 0 {
			found = append(found, s)
			growth += n * len(s.Value)
			x.used = append(x.used, s.ID)
		}
	}
	return found, growth
}

func swapper(secrets []Secret) *redact.Replacer {
	pairs := map[string]string{}
	for _, s := range secrets {
		pairs[s.Placeholder] = s.Value
	}
	return redact.New(pairs)
}
