package settings

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox/kubernetes"
)

// kubernetesSettings say where and how sandboxes run as pods.
type kubernetesSettings struct {
	kubernetes.Config
	nodeLabels []string
}

func (s *kubernetesSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.Kubeconfig, "kubernetes-config", "", "a kubeconfig `file` (default: the service account of this server's pod)")
	f.StringVar(&s.Namespace, "kubernetes-namespace", "wakeful-sandboxes", "the `namespace` for sandboxes, and for nothing else")
	f.StringArrayVar(&s.Images, "kubernetes-image", nil,
		"an `image` that environments may choose (repeatable, the default first; default: "+guest.DefaultImage+")")
	f.StringVar(&s.HandImage, "kubernetes-hand-image", "", "an `image` of this version of Wakeful, from which pods get their hand")
	f.StringVar(&s.RuntimeClass, "kubernetes-runtime-class", "", "the `name` of a RuntimeClass for pods, such as gvisor")
	f.StringArrayVar(&s.nodeLabels, "kubernetes-node-selector", nil, "a label `NAME=VALUE` that a pod's node must have (repeatable)")
	f.StringArrayVar(&s.PullSecrets, "kubernetes-pull-secret", nil, "the `name` of a secret in that namespace for pulling images (repeatable)")
	f.Float64Var(&s.CPUs, "kubernetes-cpus", 2, "the `processors` of one pod")
	f.Float64Var(&s.Reserve, "kubernetes-reserve", 0.1, "the `share` of its processors, memory and disk that a pod requests")
	f.DurationVar(&s.StartTimeout, "kubernetes-start-timeout", 4*time.Minute, "how long a pod may wait for a node and its images")
	f.BoolVar(&s.SkipEgressCheck, "kubernetes-skip-egress-check", false, "start pods even if the cluster does not seem to enforce their network policy")
}

func (s *Settings) openKubernetes(ctx context.Context) (describedProvider, error) {
	cfg := s.kubernetes.Config
	cfg.Env = s.sandboxEnv
	cfg.Memory = int64(s.sandboxMemory)
	cfg.WorkspaceSize = int64(s.WorkspaceSize)
	cfg.Grace = s.SandboxGrace
	cfg.Logger = s.Logger(os.Stderr)
	cfg.NodeSelector = map[string]string{}
	for _, label := range s.kubernetes.nodeLabels {
		name, value, ok := strings.Cut(label, "=")
		if !ok {
			return nil, fmt.Errorf("kubernetes-node-selector: write %.100q as NAME=VALUE", label)
		}
		cfg.NodeSelector[name] = value
	}
	return kubernetes.New(ctx, cfg)
}
