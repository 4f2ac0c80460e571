//go:build linux

package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

// stall sends the head of a request, and then neither writes nor reads.
func (r *rig) stall(route, header string) {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", strings.TrimPrefix(r.url, "http://"))
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Api-Key: %s\r\n%s\r\n\r\n", route, r.key, header)
	must(r.t, err)
}

// withPictures returns a session that has so many messages of 1 MB.
func (r *rig) withPictures(count int) *session {
	r.t.Helper()
	s := r.sessionOn("scripted")
	picture := obj{"type": "image", "source": obj{"type": "base64", "media_type": "image/png", "data": noise(r.t, 1<<20)}}
	s.send(slices.Repeat([]obj{{"type": "user.message", "content": list{picture}}}, count)...)
	s.untilIdle("end_turn")
	return s
}

func TestStalledClientsLeaveAnotherWorkspaceAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--scripted-delay", "0s")
	other, _ := r.newKey(obj{"workspace": "other"})
	large, neighbour := r.withPictures(6), other.withPictures(1)

	// An SDK gets everything, in pages that their size has ended.
	first := r.get(large.path + "/events")
	equal(t, "that the first page ends early", first.Get("next_page").Str != "", true)
	var listed []string
	pages := r.sdk.Beta.Sessions.Events.ListAutoPaging(t.Context(), large.id, anthropic.BetaSessionEventListParams{})
	for pages.Next() {
		listed = append(listed, pages.Current().ID)
	}
	must(t, pages.Err())
	equal(t, "the events", listed, large.watch("0").untilIdle("end_turn").ids())

	environment := r.environment()
	for range 12 { // more than the workspace has room for
		r.stall("GET "+large.path+"/events", "Accept: application/json")
		r.stall("GET "+large.path+"/events/stream", "Last-Event-ID: 0")
		r.stall("POST "+importPath+environment, "Content-Length: 1000")
	}
	r.get(large.path)
	equal(t, "the neighbour's messages", len(neighbour.history().of("user.message")), 1)
	resp, err := other.raw("POST", importPath+other.environment(), strings.NewReader(neighbour.export()))
	must(t, err)
	defer resp.Body.Close()
	equal(t, "the neighbour's import", resp.StatusCode, 200)
}
