// Package testdocker finds the Docker engine that tests may use. It never looks
// for this machine's own.
package testdocker

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Image is the one that .ci/run makes, with bash, coreutils, grep, setsid and curl.
const Image = "wakeful-test"

// Host returns the engine's address, or skips the test.
func Host(t *testing.T) string {
	t.Helper()
	host := os.Getenv("WAKEFUL_TEST_DOCKER")
	if !strings.HasPrefix(host, "unix://") {
		t.Skip("set WAKEFUL_TEST_DOCKER to the unix:// address of a throwaway Docker engine that has the image " + Image)
	}
	return host
}

// Ask makes a request of the engine, and returns its reply.
func Ask(t *testing.T, method, path string) gjson.Result {
	t.Helper()
	socket := strings.TrimPrefix(Host(t), "unix://")
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	req, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), method, "http://docker"+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusBadRequest {
		t.Fatalf("%s %s: %s %s, %v", method, path, resp.Status, body, err)
	}
	return gjson.ParseBytes(body)
}

// Owned returns the names of the containers and volumes of the provider with this folder.
func Owned(t *testing.T, dir string) (containers, volumes []string) {
	t.Helper()
	mark, err := os.ReadFile(filepath.Join(dir, "mark"))
	if err != nil {
		return nil, nil
	}
	filter := "filters=" + url.QueryEscape(`{"label":["wakeful.server=`+string(mark)+`"]}`)
	for _, name := range Ask(t, http.MethodGet, "/containers/json?all=1&"+filter).Get("#.Names.0").Array() {
		containers = append(containers, name.Str[1:])
	}
	for _, name := range Ask(t, http.MethodGet, "/volumes?"+filter).Get("Volumes.#.Name").Array() {
		volumes = append(volumes, name.Str)
	}
	return containers, volumes
}

// Clear removes them.
func Clear(t *testing.T, dir string) {
	t.Helper()
	containers, volumes := Owned(t, dir)
	for _, name := range containers {
		Ask(t, http.MethodDelete, "/containers/"+name+"?force=1")
	}
	for _, name := range volumes {
		Ask(t, http.MethodDelete, "/volumes/"+name)
	}
}
