package kubernetes

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
)

const (
	keyPath = keyDir + "/seed"

	// terminationLog is the file that the kubelet copies into a container's status.
	terminationLog = "/dev/termination-log"

	// policyLimit is how long a cluster may take to apply its policies to a new pod.
	policyLimit = 10 * time.Second
)

// init runs the set-up or the guest in place of the program, whatever the program's main does.
func init() {
	if len(os.Args) != 2 || os.Getenv(configVariable) == "" {
		return
	}
	role := map[string]func(podConfig) error{asSetup: setUp, asGuest: serve}[os.Args[1]]
	if role == nil {
		return
	}
	var o podConfig
	err := json.Unmarshal([]byte(os.Getenv(configVariable)), &o)
	if err == nil {
		unix.Umask(0o022)
		err = role(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	unix.Exit(0) // not os.Exit, which pauses for a second in a binary built with -race
}

// setUp runs in the guest's image. It fills the volumes, and makes the guest's key.
func setUp(o podConfig) error {
	denied := make(chan error, 1)
	if address := serviceAddress(); o.CheckEgress && address != "" {
		go func() { denied <- awaitDenial(address, policyLimit) }()
	} else {
		denied <- nil
	}

	at := func(place string) string { return path.Join(filesDir, inVolume(place)) }
	dirs := slices.Concat(writable, []string{guestDir, shelfDir})
	for _, m := range o.Mnt.Mounts {
		dirs = append(dirs, path.Join(shelfDir, m.Name))
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(at(dir), 0o755); err != nil {
			return err
		}
	}
	// When memory runs out and the kernel picks one process to kill, it must pick a command.
	limits := fmt.Sprintf("unset BASH_ENV\n{ echo 1000 >/proc/self/oom_score_adj; ulimit -c 0; ulimit -f %d; } 2>/dev/null\ntrue\n", max(o.SizeLimit>>10, 1<<10))
	seed := newSeed()
	public := ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey)
	err := errors.Join(
		copySelf(at(guestPath)),
		os.WriteFile(at(limitsPath), []byte(limits), 0o644),
		os.WriteFile(at(gitPath), []byte(guest.GitConfig), 0o644),
		os.WriteFile(keyPath, seed, 0o600),
		<-denied)
	if err != nil {
		return err
	}
	return os.WriteFile(terminationLog, []byte(base64.StdEncoding.EncodeToString(public)), 0o644)
}

func copySelf(to string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, self)
	return errors.Join(err, file.Close())
}

// awaitDenial returns once an address that pods can otherwise reach is out of reach. The API
// accepts a policy that nothing enforces, and some networks enforce a policy late.
func awaitDenial(address string, limit time.Duration) error {
	reaches := func() bool {
		conn, err := net.DialTimeout("tcp", address, 200*time.Millisecond)
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	// One failure may be only a lost packet or a pause of this process.
	for deadline, failures := time.Now().Add(limit), 0; failures < 3; failures++ {
		for reaches() {
			if time.Now().After(deadline) {
				return errors.New("the pod can reach the API server, so the cluster does not enforce its network policy; " +
					"install a network plugin that does, or accept that with --kubernetes-skip-egress-check")
			}
			failures = 0
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

// serve runs the guest in the sandbox's image. It removes the key's file before any command
// runs, so the key is then only in the guest's memory, which [guest.Serve] hides from
// commands.
func serve(o podConfig) error {
	if os.Getpid() != 1 {
		return errors.New("the guest must be its container's first process, so the pod must not share its process namespace")
	}
	seed, err := os.ReadFile(keyPath)
	err = errors.Join(err, os.Remove(keyPath))
	if err != nil {
		return fmt.Errorf("take the guest's key: %w", err)
	}
	config, err := pinnedTLSConfig(ed25519.NewKeyFromSeed(seed), o.ServerKey)
	if err != nil {
		return err
	}
	// Go's keep-alive ends a link whose server's machine has gone, so that the grace period begins.
	l, err := net.Listen("tcp", fmt.Sprint(":", linkPort))
	if err != nil {
		return err
	}
	// The image's own variables, such as its PATH, are kept unless the configuration sets
	// them.
	var env []string
	for _, v := range os.Environ() {
		name, _, _ := strings.Cut(v, "=")
		ours := slices.ContainsFunc(o.Env, func(other string) bool { return strings.HasPrefix(other, name+"=") })
		if !ours && name != configVariable && !strings.HasPrefix(name, "KUBERNETES_") {
			env = append(env, v)
		}
	}
	o.Env = append(env, o.Env...)
	o.Instance = rand.Text()
	return guest.Serve(newGate(l, config, silenceLimit), o.Config)
}
