package local

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/jail"
)

const (
	// etcCopyDir is the folder in [Config.Dir] with the copy of /etc. No sandbox id has a hyphen.
	etcCopyDir = "host-etc"
	// shownEtc is where a sandbox has that copy. Links lead there, which cost far less than a mount each.
	shownEtc = jail.OwnDir + "/etc"

	// runStore holds the writable folders of /run. Like a real /run, it is in memory and begins empty.
	runStore = "/dev/shm/.run"
)

// addProgramSettings gives a jail on the host's system what the host's programs expect in /etc
// and /run. It never replaces what the plan has already.
func (p *Provider) addProgramSettings(plan *jail.Plan) {
	taken := slices.Concat(slices.Collect(maps.Keys(plan.Files)), slices.Collect(maps.Keys(plan.Links)))
	for _, m := range slices.Concat(plan.Shown, plan.Private) {
		taken = append(taken, m.Target)
	}
	used := usedPaths(taken)
	view := p.host.View()
	for _, file := range view.Files {
		if link := used.firstFree(file); link != "" {
			plan.Links[link] = shownEtc + strings.TrimPrefix(link, "/etc")
		}
	}
	if len(view.Files) > 0 {
		plan.Shown = append(plan.Shown, jail.Mount{Source: p.host.Copy, Target: shownEtc})
	}
	links := map[string]string{"/var/run": "/run", "/var/lock": "/run/lock"}
	for _, name := range view.RunDirs {
		links["/run/"+name] = path.Join(runStore, name)
	}
	for link, target := range links {
		if used.firstFree(link) != "" {
			plan.Links[link] = target
		}
	}
}

// runDirs returns the folders that the links in /run lead to.
func (p *Provider) runDirs() (dirs []string) {
	for _, name := range p.host.View().RunDirs {
		dirs = append(dirs, path.Join(runStore, name))
	}
	return dirs
}

// A pathSet maps each path that is in use to true, and each folder above one to false.
type pathSet map[string]bool

func usedPaths(paths []string) pathSet {
	set := pathSet{}
	for _, p := range paths {
		for dir := path.Dir(p); dir != "/"; dir = path.Dir(dir) {
			set[dir] = false
		}
	}
	for _, p := range paths {
		set[p] = true
	}
	return set
}

// firstFree returns the topmost part of a path at which a link would cover nothing, or "" if
// there is none.
func (s pathSet) firstFree(file string) string {
	prefix := "/"
	for name := range strings.SplitSeq(file[1:], "/") {
		prefix = path.Join(prefix, name)
		inUse, known := s[prefix]
		if inUse {
			return ""
		}
		if !known {
			return prefix
		}
	}
	return ""
}
