package kubernetes

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/sandbox"
)

// The places in a pod's containers.
const (
	imagePath = "/usr/local/bin/wakeful" // in the guest's image
	filesDir  = "/.wakeful/files"        // the whole volume, which only the set-up has
	keyDir    = "/.wakeful/key"          // in memory

	workdir  = "/workspace"
	home     = "/home/agent"
	ownDir   = "/run/wakeful"
	guestDir = "/.wakeful/hand"

	// shelfDir is where the guest writes mounts. The guest has no privileges, so commands can
	// write there too. They can thus change their copy of a read-only mount, but no server
	// stores that change.
	shelfDir = "/.wakeful/mnt"

	guestPath  = guestDir + "/wakeful"
	limitsPath = guestDir + "/limits.sh"
	gitPath    = guestDir + "/gitconfig"
)

// writable lists the commands' folders.
var writable = []string{workdir, home, "/tmp", ownDir}

// The roles that the program can take, given as its one argument. They also name the
// containers.
const asSetup, asGuest = "pod-setup", "pod-hand"

const (
	agentID  = 1000
	linkPort = 7422

	configVariable      = "WAKEFUL_POD"
	nameLabel, podLabel = "app.kubernetes.io/name", "wakeful-sandbox"
	idAnnotation        = "wakeful.sandbox"
)

// A podConfig is what a pod's containers are told. None of it is secret.
type podConfig struct {
	guest.Config
	ServerKey   ed25519.PublicKey
	CheckEgress bool
}

// podName ends in a digest, since a pod's name must be shorter than an id and allows fewer
// characters.
func podName(scope, id string) string {
	digest := sha256.Sum256([]byte(scope + id))
	return fmt.Sprintf("wakeful-%.36s-%.8x", strings.ToLower(strings.ReplaceAll(id, "_", "-")), digest)
}

// inVolume returns where in the volume of files a folder of the guest's container lies. The
// set-up creates each folder, so that the agent's user owns it. The top of a volume belongs to
// root.
func inVolume(dir string) string { return strings.TrimLeft(dir, "/.") }

func (p *Provider) podConfig(spec sandbox.Spec, key ed25519.PrivateKey) string {
	env := []string{"USER=agent", "HOME=" + home, "LANG=C.UTF-8", "TERM=dumb", "BASH_ENV=" + limitsPath, "GIT_CONFIG_SYSTEM=" + gitPath}
	text, _ := json.Marshal(podConfig{ // which holds only numbers and text
		ServerKey: key.Public().(ed25519.PublicKey), CheckEgress: !p.cfg.SkipEgressCheck,
		Config: guest.Config{
			Workdir: workdir, Home: home, OwnDir: ownDir, Env: append(env, p.cfg.Env...), Grace: p.cfg.Grace, ProxyPort: guest.ProxyPort,
			SizeLimit: p.cfg.WorkspaceSize, Watched: writable, Mnt: mnt.Config{Mounts: spec.Mounts, Shelf: shelfDir, Sealed: true},
		},
	})
	return strings.ReplaceAll(string(text), "$", `\u0024`) // the kubelet would expand $(NAME) and $$
}

func (p *Provider) resources() object {
	// The kubelet evicts a pod that uses more disk than this. A call that grows one folder too
	// far is ended long before.
	disk := 3*float64(p.cfg.WorkspaceSize) + 1<<30
	share := func(of float64) object {
		quantity := func(limit float64, unit string) string { return fmt.Sprintf("%.0f%s", math.Ceil(limit*of), unit) }
		return object{
			"cpu": quantity(p.cfg.CPUs*1000, "m"), "memory": quantity(float64(p.cfg.Memory>>20), "Mi"), "ephemeral-storage": quantity(disk/(1<<20), "Mi"),
		}
	}
	return object{"limits": share(1), "requests": share(p.cfg.Reserve)}
}

func (p *Provider) manifest(name string, spec sandbox.Spec, image string, key ed25519.PrivateKey) object {
	container := func(role, image, program string, mounts ...object) object {
		return object{
			"name": role, "image": image, "command": []string{program, role}, "workingDir": "/",
			"env":       []object{{"name": configVariable, "value": p.podConfig(spec, key)}},
			"resources": p.resources(), "terminationMessagePolicy": "FallbackToLogsOnError",
			"volumeMounts": append(mounts, object{"name": "key", "mountPath": keyDir}),
			"securityContext": object{
				"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": object{"drop": []string{"ALL"}},
			},
		}
	}
	folder := func(source, target string, readOnly bool) object {
		return object{"name": "files", "subPath": inVolume(source), "mountPath": target, "readOnly": readOnly}
	}
	mounts := []object{folder(guestDir, guestDir, true), folder(shelfDir, shelfDir, false), {"name": "shm", "mountPath": "/dev/shm"}}
	for _, dir := range writable {
		mounts = append(mounts, folder(dir, dir, false))
	}
	mounts = append(mounts, folder(workdir, mnt.User, false))
	for _, m := range spec.Mounts {
		mounts = append(mounts, folder(path.Join(shelfDir, m.Name), path.Join(mnt.Dir, m.Name), !m.Writable))
	}
	server := container(asGuest, image, guestPath, mounts...)
	server["ports"] = []object{{"name": "link", "containerPort": linkPort}}

	var pullSecrets []object
	for _, name := range p.cfg.PullSecrets {
		pullSecrets = append(pullSecrets, object{"name": name})
	}
	podSpec := object{
		"initContainers": []object{container(asSetup, p.cfg.HandImage, imagePath, object{"name": "files", "mountPath": filesDir})},
		"containers":     []object{server},
		"volumes": []object{
			{"name": "files", "emptyDir": object{}},
			{"name": "key", "emptyDir": object{"medium": "Memory", "sizeLimit": "1Mi"}},
			{"name": "shm", "emptyDir": object{"medium": "Memory", "sizeLimit": fmt.Sprint(p.cfg.Memory / 2)}},
		},
		"securityContext": object{
			"runAsNonRoot": true, "runAsUser": agentID, "runAsGroup": agentID, "seccompProfile": object{"type": "RuntimeDefault"},
		},
		"automountServiceAccountToken": false, "enableServiceLinks": false, "hostname": "sandbox",
		// A pod is one instance, and the guest ignores signals.
		"restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
		// Look-ups fail at once, where the cluster's resolver would let them time out.
		"dnsPolicy": "None", "dnsConfig": object{"nameservers": []string{"127.0.0.1"}},
		"nodeSelector": p.cfg.NodeSelector, "imagePullSecrets": pullSecrets,
	}
	if p.cfg.RuntimeClass != "" {
		podSpec["runtimeClassName"] = p.cfg.RuntimeClass
	}
	return object{
		"apiVersion": "v1", "kind": "Pod", "spec": podSpec,
		"metadata": object{"name": name, "labels": podLabels, "annotations": object{
			idAnnotation: spec.ID,
			// Moving a pod to save a machine would end its commands.
			"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
		}},
	}
}
