//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestServeNeedsNoConfiguration(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	r.env = map[string]string{"HOME": r.home}
	r.firstStart = true
	r.serve()

	keyFile := filepath.Join(r.data, "api-key")
	contains(t, r.server.stdout.String(), "listening on http://127.0.0.1:", keyFile, "namespaces", "no AI", "WAKEFUL_ANTHROPIC_API_KEY")
	info, err := os.Stat(keyFile)
	must(t, err)
	equal(t, "the key file's mode", info.Mode().Perm(), 0o600)

	exports := regexp.MustCompile(`export .*`).FindAllString(r.server.stdout.String(), -1)
	pasted, err := exec.Command("sh", "-c", strings.Join(exports, "\n")+"\necho $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY").Output()
	must(t, err)
	equal(t, "what the banner's lines set", strings.Fields(string(pasted)), []string{r.url, r.key})

	contains(t, r.sessionOn("scripted").turn("$ echo $((6 * 7))").answer(), "42")
	lacks(t, r.server.stdout.String()+r.server.stderr.String(), r.key)
	files, err := os.ReadDir(r.data)
	must(t, err)
	for _, file := range files {
		if file.Type().IsRegular() && file.Name() != "api-key" {
			lacks(t, readFile(t, filepath.Join(r.data, file.Name())), r.key)
		}
	}

	key := r.key
	equal(t, "the exit status on SIGTERM", r.server.signal(syscall.SIGTERM), 0)
	equal(t, "the key after a restart", r.serve().key, key)
}

func TestOneServerOwnsADataDirectory(t *testing.T) {
	t.Parallel()
	r := start(t)
	second := r.wakeful("serve", "--listen", "127.0.0.1:0")
	equal(t, "the second server's exit status", second.wait(), 1)
	contains(t, second.stderr.String(), "another", r.data)
	r.session().stillWorks()
}

func TestAuthentication(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.env["WAKEFUL_API_KEY"] = "a-chosen-key"
	r.serve()
	lacks(t, r.server.stdout.String(), r.key)

	for _, tc := range []struct {
		path, header, value string
		want                int
	}{
		{"/v1/agents?beta=true", "X-Api-Key", r.key, 200},
		{"/v1/agents?beta=true", "Authorization", "Bearer " + r.key, 200},
		{"/v1/agents?beta=true", "X-Api-Key", r.key + "x", 401},
		{"/v1/agents?beta=true", "Authorization", "Bearer " + r.key[1:], 401},
		{"/v1/agents?beta=true", "Authorization", "Basic " + r.key, 401},
		{"/v1/agents?beta=true", "X-Api-Key", modelKey, 401},
		{"/v1/agents?beta=true", "X-Api-Key", "", 401},
		{"/v1/sessions/sesn_x/events/stream?beta=true", "X-Api-Key", "", 401},
		{"/v1/models", "X-Api-Key", "", 401},
		{"/healthz", "X-Api-Key", "", 200},
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+tc.path, nil)
		must(t, err)
		req.Header.Set(tc.header, tc.value)
		req.Header.Set("Anthropic-Version", "1999-01-01")
		req.Header.Set("Anthropic-Beta", "anything")
		resp, err := r.http.Do(req)
		must(t, err)
		resp.Body.Close()
		equal(t, fmt.Sprint("the status for ", tc), resp.StatusCode, tc.want)
	}
}

func TestAFlagBeatsAVariableBeatsTheFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.env["WAKEFUL_API_KEY"] = "a-chosen-key"
	config := filepath.Join(r.home, ".config", "wakeful", "config.yaml")
	uses := func(folder string, flags ...string) {
		t.Helper()
		r.serve(flags...).server.signal(syscall.SIGTERM)
		contains(t, r.server.stdout.String(), filepath.Join(r.home, folder))
	}
	writeFile(t, config, "data: "+filepath.Join(r.home, "from-file"))
	uses("from-file")
	r.env["WAKEFUL_DATA"] = filepath.Join(r.home, "from-variable")
	uses("from-variable")
	uses("from-flag", "--data", filepath.Join(r.home, "from-flag"))

	writeFile(t, config, "lisen: 127.0.0.1:0")
	misspelt := r.wakeful("serve", "--listen", "127.0.0.1:0")
	equal(t, "the exit status", misspelt.wait(), 1)
	contains(t, misspelt.stderr.String(), config, "lisen")
}
