package wire

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	secretName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	secretHost = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

	// A placeholder in one of these would break the sandbox, or never arrive.
	reservedNames = strings.Fields(`
		PATH HOME USER LOGNAME LANG LC_ALL TERM TMPDIR SHELL PWD OLDPWD SHLVL _
		BASH ENV IFS CDPATH GLOBIGNORE EXECIGNORE POSIXLY_CORRECT PROMPT_COMMAND PS0 PS1 PS2 PS4 TMOUT FUNCNEST
		BASHOPTS BASHPID SHELLOPTS UID EUID PPID GROUPS RANDOM SRANDOM SECONDS LINENO EPOCHSECONDS EPOCHREALTIME
		FUNCNAME PIPESTATUS DIRSTACK HISTCMD OPTIND OPTERR
		GLIBC_TUNABLES GCONV_PATH NODE_OPTIONS
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO GIT_SSL_CAPATH PIP_CERT CARGO_HTTP_CAINFO
		NPM_CONFIG_CAFILE DENO_CERT NIX_SSL_CERT_FILE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH`)
	reservedFamilies = regexp.MustCompile(`^(LD|DYLD|BASH|GIT_CONFIG)_|_(PROXY|CA_BUNDLE)$`)
)

// checkSecretName does not quote a malformed name in its error, because it may be a
// misplaced secret.
func checkSecretName(name string) error {
	if !secretName.MatchString(name) {
		return Invalid("secret_name", "must be capital letters, digits and underscores, and not begin with a digit")
	}
	if slices.Contains(reservedNames, name) || reservedFamilies.MatchString(name) {
		return Invalid("secret_name", "%s is reserved, because the sandbox sets it or its programs are steered by it; choose another name", name)
	}
	return nil
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// checkEndpoint never quotes the URL, which may hold a password.
func checkEndpoint(path, address string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || strings.Contains(address, " "):
		return Invalid(path, "must be a URL such as https://example.com/path")
	case u.User != nil:
		return Invalid(path, "must not hold a user or password, because it is stored and shown as it is")
	case u.Port() != "" && !validPort(u.Port()):
		return Invalid(path, "must have a port from 1 to 65535")
	case u.Fragment != "":
		return Invalid(path, "must not have a #fragment")
	}
	return nil
}

func checkExpiry(at *Time, now Time) error {
	if at != nil && !at.After(now.Time) {
		return Invalid("auth.expires_at", "must be in the future")
	}
	return nil
}

func (n *CredentialNetworking) finish() error {
	for i, host := range n.AllowedHosts {
		if len(host) > maxHost || !secretHost.MatchString(host) {
			return Invalid(fmt.Sprintf("allowed_hosts[%d]", i), "must be an ASCII host name, *.NAME or an IPv4 address, with no scheme, port or path")
		}
	}
	return nil
}

func (l *InjectionLocation) finish() error {
	if !l.Header && !l.Body {
		return Invalid("", "must enable header, body or both")
	}
	return nil
}
