package guest

import (
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

// relayWait is how long [Relay] waits for a guest that has only just been started.
const relayWait = 10 * time.Second

// Relay joins standard input and output to a guest's socket, until either side hangs up.
// It lets a server reach a guest through anything that can run a command beside it.
func Relay(socket string) error {
	deadline := time.Now().Add(relayWait)
	conn, err := net.Dial("unix", socket)
	for err != nil && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
		conn, err = net.Dial("unix", socket)
	}
	if err != nil {
		return err
	}
	return RelayTo(conn)
}

// RelayTo is [Relay] for a connection that has been made.
func RelayTo(conn net.Conn) error {
	ended := make(chan error, 2)
	pipe := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pipe(conn, os.Stdin)
	go pipe(os.Stdout, conn)
	return <-ended
}

// InheritEnv returns this process's variables, such as an image's PATH, followed by ours. It
// leaves out inherited variables that ours replaces, or that begin with one of dropPrefixes.
func InheritEnv(ours []string, dropPrefixes ...string) []string {
	prefixes := slices.Clone(dropPrefixes)
	for _, variable := range ours {
		name, _, _ := strings.Cut(variable, "=")
		prefixes = append(prefixes, name+"=")
	}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	return append(inherited, ours...)
}
