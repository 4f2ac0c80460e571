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

// A pod is the part of the API's object that says what state a sandbox is in.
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

// container returns the status of one of Wakeful's containers. A cluster may have added
// others.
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

// guestKey returns the guest's public key, which the set-up left as its termination message.
// Commands start later, so they cannot change it.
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

// permanentWaitReasons maps each reason for a container's wait that will not pass with time to the user's
// next step.
var permanentWaitReasons = map[string]string{
	"InvalidImageName": checkImage, "ErrImageNeverPull": checkImage, "CreateContainerConfigError": "see kubectl describe pod",
}

// pullRefused matches a registry's permanent errors. A registry that is down or busy may work
// on the next try.
var pullRefused = regexp.MustCompile(`(?i)not found|denied|unauthorized|forbidden|manifest unknown`)

// remedy returns the user's next step if a container is waiting and will never start.
func (c containerStatus) remedy() string {
	switch wait := c.State.Waiting; {
	case wait == nil:
		return ""
	case (wait.Reason == pullFailed || wait.Reason == pullBackOff) && pullRefused.MatchString(wait.Message):
		return checkImage
	default:
		return permanentWaitReasons[wait.Reason]
	}
}

func (p *pod) stuck() bool {
	return slices.ContainsFunc(p.containers(), func(c containerStatus) bool { return c.remedy() != "" })
}

// pullFailure returns the registry's error message, which older kubelets drop once they back
// off.
func (p *pod) pullFailure() string {
	for _, c := range p.containers() {
		if wait := c.State.Waiting; wait != nil && wait.Reason == pullFailed {
			return wait.Message
		}
	}
	return ""
}

// disruption says how the cluster has ended a pod without a server asking for it, or returns "".
func (p *pod) disruption() string {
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

// whyNotRunning says why a pod, which may be nil, is not running. Messages are cut and quoted,
// because commands can write the guest's termination message.
func (p *pod) whyNotRunning() string {
	if p == nil {
		return "there is no pod"
	}
	about := func(format string, args ...any) string {
		return "the pod " + p.Metadata.Name + " " + fmt.Sprintf(format, args...)
	}
	if disruption := p.disruption(); disruption != "" {
		return about("%s", disruption)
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
