package wire

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"
)

// A Checkout names a branch or a commit.
type Checkout struct {
	Type   string `json:"type" is:"required,oneof=branch|commit"`
	Branch string `json:"name,omitempty" is:"only=branch,required,min=1,max=255"`
	Commit string `json:"sha,omitempty" is:"only=commit,required,min=7,max=64"`
}

var (
	hexadecimal = regexp.MustCompile(`^[0-9a-fA-F]*$`)
	badBranch   = regexp.MustCompile(`^[-/.]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|[/.]$`)
)

func (c *Checkout) finish() error {
	switch {
	case !hexadecimal.MatchString(c.Commit):
		return Invalid("sha", "must be hexadecimal, not %s", Quote(c.Commit))
	case badBranch.MatchString(c.Branch):
		return Invalid("name", "%s is not a name that git allows for a branch", Quote(c.Branch))
	}
	return nil
}

func (r *NewResource) finishRepository() error {
	if err := checkEndpoint("url", r.URL); err != nil {
		return err
	}
	u, _ := url.Parse(r.URL)
	repository := strings.TrimSuffix(u.Path, "/")
	if u.Scheme != "https" || strings.ContainsAny(r.URL, "?#") || repository == "" || repository != path.Clean(repository) {
		return Invalid("url", "must be the HTTPS address of a repository, such as https://git.example.com/team/project")
	}
	if r.MountPath == "" {
		r.MountPath = path.Base(strings.TrimSuffix(repository, ".git"))
	}
	if !path.IsAbs(r.MountPath) {
		r.MountPath = Workdir + "/" + r.MountPath
	}
	r.MountPath = path.Clean(r.MountPath)
	if !below(r.MountPath, Workdir) || strings.ContainsFunc(r.MountPath, unicode.IsControl) {
		return Invalid("mount_path", "must be a path in %s, unlike %s", Workdir, Quote(r.MountPath))
	}
	return nil
}

// UpdateResource is the body that rotates a repository's token.
type UpdateResource struct {
	Token string `json:"authorization_token" is:"secret,required,min=1,max=4096"`
}
