package egress

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"strings"
)

// These segments cannot be dots or escapes, so a path stays in its repository.
var lfsPath = regexp.MustCompile(`^/(info/lfs|gitlab-lfs)(/[A-Za-z0-9_-]+)+$`)

func (g *Grant) repositoriesAt(t target) (repos []*Repository) {
	for i, repo := range g.Repositories {
		if at, err := targetOf(repo.URL); err == nil && at == t {
			repos = append(repos, &g.Repositories[i])
		}
	}
	return repos
}

// repositoryFor returns the repository that a request by git is for, or nil. If two
// repositories have the same URL, it prefers the one with a token.
func (g *Grant) repositoryFor(t target, r *http.Request) (found *Repository) {
	for _, repo := range g.repositoriesAt(t) {
		if repo.serves(r) && (found == nil || found.Token == "") {
			found = repo
		}
	}
	return found
}

// serves compares paths as they go on the wire, with nothing decoded.
func (repo *Repository) serves(r *http.Request) bool {
	rest, ok := strings.CutPrefix(r.URL.EscapedPath(), strings.TrimSuffix(repo.URL.EscapedPath(), ".git"))
	if !ok || r.URL.Scheme != repo.URL.Scheme || r.Header.Get("Upgrade") != "" {
		return false
	}
	switch rest, query := strings.TrimPrefix(rest, ".git"), r.URL.RawQuery; rest {
	case "/info/refs":
		return r.Method == http.MethodGet && (query == "service=git-upload-pack" || query == "service=git-receive-pack")
	case "/git-upload-pack", "/git-receive-pack":
		return r.Method == http.MethodPost && query == ""
	default:
		return lfsPath.MatchString(rest) && (r.Method == http.MethodGet || r.Method == http.MethodPost || r.Method == http.MethodPut)
	}
}

func (repo *Repository) login() string {
	if strings.Contains(repo.Token, ":") {
		return repo.Token
	}
	return "x-access-token:" + repo.Token
}

// SecretPart returns the part of the token that must never be shown, or "" if
// there is no token.
func (repo *Repository) SecretPart() string {
	user, password, _ := strings.Cut(repo.login(), ":")
	if repo.Token != "" && (password == "" || password == "x-oauth-basic") {
		return user // some hosts take the token as the user
	}
	return password
}

// addRedactions replaces the token with stars of the same length, because git frames its
// messages by length.
func (repo *Repository) addRedactions(redactions map[string]string) {
	for _, secret := range []string{repo.Token, repo.SecretPart()} {
		if secret != "" {
			redactions[secret] = stars(len(secret))
		}
	}
}

func stars(n int) string { return strings.Repeat("*", n) }

func (x *exchange) authorizeGit(repo *Repository) {
	// Some front ends let these replace the path or the method that was checked.
	for _, name := range []string{"X-Original-Url", "X-Rewrite-Url", "X-Forwarded-Host", "X-Http-Method-Override"} {
		x.out.Header.Del(name)
	}
	login := repo.login()
	x.setBasic(login, stars(base64.StdEncoding.EncodedLen(len(login))))
	x.used = append(x.used, repo.ID)
}
