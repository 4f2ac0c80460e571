// Package testkube gives tests a namespace on the throwaway Kubernetes API server that
// .ci/run starts, and a stand-in for its node. It never looks for this machine's own cluster.
package testkube

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// The images that the node has.
const (
	Image     = "wakeful-test"      // this machine's programs
	HandImage = "wakeful-test-hand" // those, and the node's program as /usr/local/bin/wakeful
)

// An Object is a JSON one.
type Object = map[string]any

// A Cluster is the API server, as one user sees it.
type Cluster struct {
	URL, Authority string // the latter is a file
	Token          string

	t      *testing.T
	dir    string
	client *http.Client
}

// Open returns the administrator's view, or skips the test.
func Open(t *testing.T) *Cluster {
	t.Helper()
	dir := os.Getenv("WAKEFUL_TEST_KUBERNETES")
	if dir == "" {
		t.Skip("set WAKEFUL_TEST_KUBERNETES to the folder of a throwaway API server, as .ci/kubernetes.sh does")
	}
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(content))
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read("cert")))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	t.Cleanup(client.CloseIdleConnections)
	return &Cluster{URL: read("url"), Authority: filepath.Join(dir, "cert"), Token: read("token"), t: t, dir: dir, client: client}
}

// Tool returns the path of helm or docker-compose, which are installed with the API server.
func (c *Cluster) Tool(name string) string { return filepath.Join(c.dir, "bin", name) }

// As returns a service account's view.
func (c *Cluster) As(namespace, account string) *Cluster {
	c.t.Helper()
	other := *c
	other.Token = c.Do("POST /api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token", Object{"spec": Object{}}).Get("status.token").Str
	return &other
}

// Kubeconfig returns the path of one for this user.
func (c *Cluster) Kubeconfig() string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, c.URL, c.Authority, c.Token)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// Name returns one that no other test has.
func Name() string { return "test-" + strings.ToLower(rand.Text()[:10]) }

// Namespace makes one that admits only pods which meet the restricted Pod Security Standard.
func (c *Cluster) Namespace() string {
	c.t.Helper()
	name := Name()
	c.Do("POST /api/v1/namespaces", Object{"metadata": Object{"name": name, "labels": Object{"pod-security.kubernetes.io/enforce": "restricted"}}})
	return name
}

// Pods returns the path of a namespace's.
func Pods(namespace string) string { return "/api/v1/namespaces/" + namespace + "/pods" }

func (c *Cluster) send(ctx context.Context, route string, body any) (*http.Response, error) {
	var content []byte
	if body != nil {
		content, _ = json.Marshal(body) // which tests make of numbers and text
	}
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + c.Token}, "Content-Type": {"application/json"}}
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return c.client.Do(req)
}

// Try makes a request such as "GET /api", from any goroutine. The status is 0 if there was no reply.
func (c *Cluster) Try(route string, body any) (status int, reply gjson.Result) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	resp, err := c.send(ctx, route, body)
	var content []byte
	if err == nil {
		defer resp.Body.Close()
		content, err = io.ReadAll(resp.Body)
	}
	if err != nil {
		c.t.Errorf("%s: %v", route, err)
		return 0, reply
	}
	return resp.StatusCode, gjson.ParseBytes(content)
}

// Do is [Cluster.Try] for a request that must succeed.
func (c *Cluster) Do(route string, body any) gjson.Result {
	c.t.Helper()
	status, reply := c.Try(route, body)
	if status/100 != 2 {
		c.t.Fatalf("%s: %d %s", route, status, reply)
	}
	return reply
}

// watch shows see a collection's objects, and then each change, until it returns true or ctx ends.
func (c *Cluster) watch(ctx context.Context, path string, see func(object gjson.Result, gone bool) bool) error {
	for ctx.Err() == nil { // the server may end a stream at any time
		resp, err := c.send(ctx, "GET "+path+"?watch=1&resourceVersion=0", nil)
		if err != nil {
			return err
		}
		var event struct {
			Type   string
			Object json.RawMessage
		}
		done := false
		for events := json.NewDecoder(resp.Body); !done && events.Decode(&event) == nil && event.Type != "ERROR"; {
			done = resp.StatusCode == http.StatusOK && see(gjson.ParseBytes(event.Object), event.Type == "DELETED")
		}
		resp.Body.Close()
		if done {
			return nil
		}
	}
	return ctx.Err()
}

// Await returns the first pod of a namespace to have a value at a path.
func (c *Cluster) Await(namespace, path, value string) (found gjson.Result) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Minute)
	defer cancel()
	err := c.watch(ctx, Pods(namespace), func(pod gjson.Result, _ bool) bool {
		found = pod
		return pod.Get(path).String() == value
	})
	if err != nil {
		c.t.Fatalf("no pod has %s at %s: %v; the last was %s", value, path, err, found.Get("status"))
	}
	return found
}
