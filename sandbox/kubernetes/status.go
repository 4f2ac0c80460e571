package kubernetes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

type metadata struct {
	Name, UID, ResourceVersion string
	Annotations                map[string]string
	CreationTimestamp          time.Time
	DeletionTimestamp          *time.Time
}

// A pod is the part of the API's object that says how a sandbox fares.
type pod struct {
	Metadata metadata
	Status   struct {
		Phase, Reason, Message, PodIP string

		Conditions                               []struct{ Type, Status, Reason, Message string }
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	Name  string
	State struct {
		Running             *struct{}
		Waiting, Terminated *struct {
			Reason, Message string
			ExitCode        int
		}
	}
}

func (p *pod) containers() []containerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// container returns the status of one of ours. A cluster may have added others.
func (p *pod) container(name string) containerStatus {
	all := p.containers()
	if i := slices.IndexFunc(all, func(c containerStatus) bool { return c.Name == name }); i >= 0 {
		return all[i]
	}
	return containerStatus{}
}

// ended reports whether a pod, which may be nil, will never serve again.
func (p *pod) ended() bool {
	return p == nil || p.Metadata.DeletionTimestamp != nil || p.finished() || p.container(asGuest).State.Terminated != nil
}

// finished reports whether a pod has no processes left.
func (p *pod) finished() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

func (p *pod) running() bool {
	return !p.ended() && p.Status.PodIP != "" && p.container(asGuest).State.Running != nil
}

// guestKey returns what the set-up left as its last words: the guest's public key.
// Commands come too late to have a say in that.
func (p *pod) guestKey() string {
	if end := p.container(asSetup).State.Terminated; end != nil {
		return end.Message
	}
	return ""
}

const (
	pullFailed, pullBackOff = "ErrImagePull", "ImagePullBackOff"

	checkImage = "check the image's name, and --kubernetes-pull-secret if it needs a login"
)

// hopeless holds, with the next step, the reasons for a container's wait that time does not mend.
var hopeless = map[string]string{
	"InvalidImageName": checkImage, "ErrImageNeverPull": checkImage, "CreateContainerConfigError": "see kubectl describe pod",
}

// A registry that says one of these will say it again. One that is away or busy may not.
var pullRefused = regexp.MustCompile(`(?i)not found|denied|unauthorized|forbidden|manifest unknown`)

// remedy returns the next step if a container waits in vain.
func (c containerStatus) remedy() string {
	switch wait := c.State.Waiting; {
	case wait == nil:
		return ""
	case (wait.Reason == pullFailed || wait.Reason == pullBackOff) && pullRefused.MatchString(wait.Message):
		return checkImage
	default:
		return hopeless[wait.Reason]
	}
}

func (p *pod) stuck() bool {
	return slices.ContainsFunc(p.containers(), func(c containerStatus) bool { return c.remedy() != "" })
}

// pullFailure returns the registry's words, which older kubelets drop once they back off.
func (p *pod) pullFailure() string {
	for _, c := range p.containers() {
		if wait := c.State.Waiting; wait != nil && wait.Reason == pullFailed {
			return wait.Message
		}
	}
	return ""
}

// blow says what the cluster has done to a pod that no server asked for, if anything.
func (p *pod) blow() string {
	if p.Status.Reason != "" {
		return fmt.Sprintf("was ended by its node (%s): %.400q", p.Status.Reason, p.Status.Message)
	}
	for _, c := range p.Status.Conditions {
		if c.Type == "DisruptionTarget" && c.Status == "True" {
			return fmt.Sprintf("was evicted (%s): %.400q", c.Reason, c.Message)
		}
	}
	for _, c := range p.containers() {
		if end := c.State.Terminated; end != nil && end.Reason == "OOMKilled" {
			return "ran out of memory; raise --sandbox-memory"
		}
	}
	return ""
}

// trouble says why a pod, which may be nil, is not running. Messages are cut and
// quoted, because commands can write the guest's.
func (p *pod) trouble() string {
	if p == nil {
		return "there is no pod"
	}
	about := func(format string, args ...any) string {
		return "the pod " + p.Metadata.Name + " " + fmt.Sprintf(format, args...)
	}
	if blow := p.blow(); blow != "" {
		return about("%s", blow)
	}
	if p.Metadata.DeletionTimestamp != nil {
		return about("was deleted")
	}
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return about("fits on no node: %.400q; add capacity, or lower --kubernetes-reserve", c.Message)
		}
	}
	for _, c := range p.containers() {
		switch wait, end := c.State.Waiting, c.State.Terminated; {
		case end != nil && end.ExitCode != 0:
			return about("failed: its container %s ended with status %d and said %.400q", c.Name, end.ExitCode, strings.TrimSpace(end.Message))
		case end != nil && c.Name == asGuest:
			return about("ended because no server was attached for --sandbox-grace")
		case wait != nil && wait.Message != "":
			return about("cannot start its container %s (%s): %.400q; %s", c.Name, wait.Reason, wait.Message, cmp.Or(c.remedy(), "see kubectl get events"))
		}
	}
	return about("is %s; see kubectl get events, and raise --kubernetes-start-timeout if its image is large", cmp.Or(p.Status.Phase, "Pending"))
}
