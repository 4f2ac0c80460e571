//go:build linux

package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// diagnoses checks that the doctor fails exactly these checks, each with a fix, and returns all that it says.
func (r *rig) diagnoses(failing ...string) string {
	r.t.Helper()
	stdout, _ := r.piped("", min(len(failing), 1), "doctor", "--json")
	failures := items(gjson.Get(stdout, `#(status=="failed")#`).Array())
	equal(r.t, "the failed checks in "+stdout, strings.Join(failures.each("check"), " "), strings.Join(failing, " "))
	for _, failure := range failures {
		contains(r.t, failure.Get("fix").Str, " ")
	}
	return stdout
}

func TestCLIDoctorChecksARunningServer(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Fail(http.StatusInternalServerError, "The service is down."))
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = "" // the server's own counts
	contains(t, r.diagnoses("models"), "The service is down.", "a new one ran a command")
	r.env["WAKEFUL_API_KEY"] = "wrong"
	r.diagnoses("keys")
	equal(t, "the sessions left", len(r.all("/v1/sessions")), 0)

	r.server.signal(syscall.SIGTERM)
	r.env["WAKEFUL_URL"] = "http://127.0.0.1:1"
	contains(t, r.diagnoses("server"), "no server answers")
}

func TestCLIDoctorChecksAMachineWithNoServer(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.vaultWith(secretFor("TOKEN", "precious", "example.com"))
	contains(t, r.diagnoses(), claude+" answered")
	r.server.signal(syscall.SIGTERM)
	contains(t, r.cli("doctor"), "none is running", claude+" answered", "No check failed.")

	must(t, os.Remove(r.keyFile()))
	stranger := httptest.NewServer(standin.New(standin.Config{Key: "another key"}))
	defer stranger.Close()
	r.env["WAKEFUL_SANDBOX"] = "docker"
	r.env["WAKEFUL_ANTHROPIC_BASE_URL"] = stranger.URL
	contains(t, r.diagnoses("keys", "sandbox", "models"), "vault key is missing", "no-engine", "WAKEFUL_ANTHROPIC_API_KEY")
	equal(t, "a vault key was made", exists(r.keyFile()), false)

	r.env["WAKEFUL_DATA"] = filepath.Join(r.home, "damaged")
	r.env["WAKEFUL_DATABASE"] = ""
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = ""
	writeFile(t, filepath.Join(r.home, "damaged", "wakeful.db"), strings.Repeat("not a database ", 100))
	contains(t, r.diagnoses("storage", "sandbox", "models"), "wakeful restore", "only scripted")
}
