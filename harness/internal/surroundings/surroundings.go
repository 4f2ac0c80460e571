// Package surroundings describes to a model where it runs: the date, its machine and
// network, and the repositories, files, skills and memory in its sandbox.
//
// The system prompt says how things stood when the session began. Later changes are
// told in notes, because a new system prompt would cost the model's cache.
package surroundings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/guides"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// maxListed is how many files or hosts a model is told of by name.
const maxListed = 50

// State is what a session's log says of its surroundings.
type State struct {
	First  *wire.Surroundings // as the system prompt has them; nil if the log has none
	Placed *wire.Surroundings // those of a fork or an import

	Repositories []wire.Resource
	Skills       []wire.SkillVersion
	FirstFiles   []wire.Resource // as the system prompt has them
	Resources    []wire.Resource // all that the session has now
	Remounts     int             // how often those have changed
}

// Apply folds in the next entry.
func (s *State) Apply(e session.Entry) {
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		*s = State{
			First:        created.Surroundings,
			Repositories: wire.OfType(created.Resources, wire.RepositoryResource),
			Skills:       created.Skills,
			FirstFiles:   wire.OfType(created.Resources, wire.FileResource),
			Resources:    created.Resources,
		}
	case session.Placed:
		if s.First != nil {
			s.Placed = new(wire.As[wire.Surroundings](e.Private))
		}
	case session.Remounted:
		s.Resources = wire.As[wire.Remounted](e.Private).Apply(s.Resources)
		s.Remounts++
	}
}

// A View is the surroundings as one thread has them.
type View struct {
	*State
	Agent  *wire.SessionAgent
	Hands  []tools.Hand // those that the thread may use, the main one first if it is among them
	Offers func() []tools.Offer
}

// Describe returns paragraphs for the system prompt, some of which may be empty.
func (v View) Describe() (parts []string) {
	if v.First != nil {
		parts = append(parts, strings.TrimSpace("This session began on "+v.First.Date+" (UTC).\n"+v.describeMachine(v.First)))
	}
	if slices.ContainsFunc(v.Hands, tools.Hand.IsMain) {
		parts = append(parts, describeRepositories(v.Repositories))
		parts = append(parts, v.describeMounts()...)
	}
	return parts
}

// describeMachine returns nothing for a thread that has no tool on the main hand.
func (v View) describeMachine(s *wire.Surroundings) string {
	usesMain := func(o tools.Offer) bool { return slices.ContainsFunc(o.Hands, tools.Hand.IsMain) }
	if !slices.ContainsFunc(v.Offers(), usesMain) {
		return ""
	}
	var lines []string
	subject := "Your shell and file tools run"
	if len(v.Hands) > 1 {
		subject = "On the hand " + wire.MainHand + ", your shell and file tools run"
	}
	switch {
	case v.Hands[0].Worker:
		lines = append(lines, subject+" on a machine of the user's. Relative paths start at its working directory.")
	case s.System == "":
	case s.Unisolated:
		lines = append(lines,
			subject+" on the server's own machine ("+s.System+"), with its network and no isolation.",
			"Keep to your working directory, which lasts for the session. Files that you write to .."+wire.OutputsDir+" go to the user.")
	default:
		lines = append(lines, subject+" in a sandbox ("+s.System+"), without root.", describeFolders(s), v.describeNetwork(s.Networking))
	}
	return strings.Join(lines, "\n")
}

func describeFolders(s *wire.Surroundings) string {
	const workdir = "Your working directory is " + wire.Workdir + " (the same folder as " + wire.UserDir + "), which lasts for the session. " +
		"Files that you write to " + wire.OutputsDir + " go to the user. "
	if !s.SavesHome {
		return workdir + "Other folders, such as your home and /tmp, and background processes may be lost."
	}
	return workdir + "Your home folder lasts too, less its caches: pip install, npm install -g, go install and cargo install put tools there, on PATH. " +
		"Other folders, such as /tmp, and background processes may be lost."
}

func (v View) describeNetwork(n wire.Networking) string {
	if !n.Limited() {
		return "The sandbox reaches public hosts through the proxy in HTTPS_PROXY, and has no other network."
	}
	allowed := slices.Clone(n.AllowedHosts[:min(len(n.AllowedHosts), maxListed)])
	if more := len(n.AllowedHosts) - maxListed; more > 0 {
		allowed = append(allowed, fmt.Sprintf("%d more hosts", more))
	}
	if n.AllowPackageManagers != nil && *n.AllowPackageManagers {
		allowed = append(allowed, "the package managers' registries")
	}
	if n.AllowMCPServers != nil && *n.AllowMCPServers && len(v.Agent.MCPServers) > 0 {
		allowed = append(allowed, "your MCP servers")
	}
	if len(v.Repositories) > 0 {
		allowed = append(allowed, "your git repositories")
	}
	if len(allowed) == 0 {
		return "The sandbox has no network."
	}
	return "The sandbox reaches only these, through the proxy in HTTPS_PROXY: " + strings.Join(allowed, ", ") + "."
}

func describeRepositories(repositories []wire.Resource) string {
	if len(repositories) == 0 {
		return ""
	}
	lines := []string{"These git repositories are cloned into your sandbox. git fetch, pull and push need no credentials from you."}
	for _, repo := range repositories {
		lines = append(lines, fmt.Sprintf("- %s, in %s", repo.URL, repo.MountPath))
	}
	return strings.Join(lines, "\n")
}

func (v View) describeMounts() (parts []string) {
	if len(v.FirstFiles) > 0 {
		parts = append(parts, describeFiles(v.FirstFiles))
	}
	dir := wire.SkillsDir
	if v.Hands[0].Worker {
		dir = "skills" // in the worker's working folder
	}
	var skills []clone.Skill
	for _, version := range v.Skills {
		if slices.ContainsFunc(v.Agent.Skills, func(ref session.SkillRef) bool { return ref.Version == version.ID }) {
			skills = append(skills, clone.Skill{Path: dir + "/" + version.Name + "/SKILL.md", Name: version.Name, Description: version.Description})
		}
	}
	if len(skills) > 0 {
		parts = append(parts, "You have skills. "+guides.DescribeSkills(skills))
	}
	return append(parts, describeMemory(wire.OfType(v.Resources, wire.MemoryResource)))
}

func describeFiles(files []wire.Resource) string {
	lines := []string{"These files are mounted read-only in your sandbox. What you write to " + wire.OutputsDir + "/ goes to the user."}
	for _, f := range files[:min(len(files), maxListed)] {
		lines = append(lines, "- "+f.MountPath)
	}
	if more := len(files) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more in %s", more, wire.UploadsDir))
	}
	return strings.Join(lines, "\n")
}

func describeMemory(stores []wire.Resource) string {
	if len(stores) == 0 {
		return ""
	}
	lines := []string{"These folders are your memory: text files of up to 100 kB that outlast this session, and that other sessions may share. " +
		"Look through them before you begin, and keep there what later sessions should know."}
	for _, r := range stores {
		line := fmt.Sprintf("- %s (%s, %s)", r.MountPath, r.Name, strings.ReplaceAll(r.Access, "_", "-"))
		if about := strings.TrimSpace(r.Description + "\n" + r.Instructions); about != "" {
			line += ": " + about
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
