package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	_ "modernc.org/sqlite"
)

// floorVariable makes this program the floor's server, with its data in the folder named.
const floorVariable = "PEERS_FLOOR"

// The floor makes a session's round trips, commits and process starts, and does nothing else.
// Asked to, it is the coupled baseline: it starts a container before it calls the model.
type floor struct {
	modelURL, docker, image string

	insert  *sql.Stmt
	streams sync.Map // of chan string, by session
}

// startFloor returns its address.
func (r *rig) startFloor(docker, image string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	p, err := start([]string{floorVariable + "=" + r.dir}, self, r.modelURL, docker, image)
	r.later(p.stop)
	if err != nil {
		return "", err
	}
	return p.address()
}

func serveFloor(dir, modelURL, docker, image string) error {
	ctx := context.Background()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(dir, "floor.db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	f := &floor{modelURL: modelURL, docker: docker, image: image}
	if _, err = db.ExecContext(ctx, `CREATE TABLE log (session TEXT, entry TEXT)`); err == nil {
		f.insert, err = db.PrepareContext(ctx, `INSERT INTO log VALUES (?, ?)`)
	}
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/sessions", f.create)
	mux.HandleFunc("GET /v1/sessions/{id}/events/stream", f.stream)
	mux.HandleFunc("POST /v1/sessions/{id}/events", f.send)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	return http.Serve(listener, mux)
}

// must ends the floor, and so the run, at any failure.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *floor) commit(id, entry string) { must(f.insert.Exec(id, entry)) }

const coupledSession = `{"coupled":true}`

func (f *floor) create(w http.ResponseWriter, r *http.Request) {
	id, body := rand.Text(), string(must(io.ReadAll(r.Body)))
	if body == coupledSession {
		id = "coupled-" + id
	}
	f.commit(id, body)
	f.streams.Store(id, make(chan string, 16))
	fmt.Fprintf(w, `{"id":%q}`, id)
}

func (f *floor) events(id string) chan string {
	events, _ := f.streams.Load(id)
	return events.(chan string)
}

func (f *floor) stream(w http.ResponseWriter, r *http.Request) {
	defer f.streams.Delete(r.PathValue("id"))
	events, flusher := f.events(r.PathValue("id")), w.(http.Flusher)
	flusher.Flush()
	for event := range events {
		fmt.Fprintf(w, "data: %s\n\n", event)
		flusher.Flush()
	}
}

func (f *floor) send(w http.ResponseWriter, r *http.Request) {
	id, body := r.PathValue("id"), string(must(io.ReadAll(r.Body)))
	f.commit(id, body)
	go f.turn(id, gjson.Get(body, "events.0.content").Raw, f.events(id))
	fmt.Fprint(w, "{}")
}

// stepMessages is what a step adds to every later request.
const stepMessages = `,{"role":"assistant","content":[{"type":"text","text":"Very well."},` +
	`{"type":"tool_use","id":"toolu_1000","name":"bash","input":{"command":"` + program + " " + word + `"}}]},` +
	`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1000","content":[{"type":"text","text":"` + word + `\n"}]}]}`

// turn commits before each request and after each reply, as a log that survives a crash must.
func (f *floor) turn(id, message string, events chan<- string) {
	defer close(events)
	remove := func() {}
	if strings.HasPrefix(id, "coupled-") {
		remove = f.startContainer()
	}
	var history strings.Builder
	history.WriteString(`{"role":"user","content":` + message + `}`)
	for f.commit(id, "start"); f.ask(history.String(), events); {
		f.commit(id, "call")
		cmd := exec.Command(program, word)
		cmd.Env = []string{}
		entry := fmt.Sprintf(`{"type":"agent.tool_result","content":[{"text":%q}]}`, must(cmd.Output()))
		f.commit(id, entry)
		events <- entry
		history.WriteString(stepMessages)
	}
	f.commit(id, "idle")
	remove() // ahead of the idle event, so that it is not in the next sample's way
	events <- `{"type":"session.status_idle"}`
}

// ask reports whether the model has made a call.
func (f *floor) ask(history string, events chan<- string) (called bool) {
	reply := must(api{url: f.modelURL}.open(context.Background(), http.MethodPost, "/v1/messages", `{"messages":[`+history+`]}`))
	defer reply.Close()
	for lines := bufio.NewScanner(reply); lines.Scan(); {
		if bytes.Contains(lines.Bytes(), []byte("text_delta")) {
			events <- `{"type":"event_delta"}`
		}
		called = called || bytes.Contains(lines.Bytes(), []byte("input_json_delta"))
	}
	return called
}

func (f *floor) startContainer() (remove func()) {
	engine := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", f.docker)
	}}}
	ask := func(method, path, body string) []byte {
		req := must(http.NewRequest(method, "http://docker/containers/"+path, strings.NewReader(body)))
		req.Header.Set("Content-Type", "application/json")
		resp, err := engine.Do(req)
		if err != nil {
			panic(err)
		}
		defer resp.Body.Close()
		text := must(io.ReadAll(resp.Body))
		if resp.StatusCode >= http.StatusBadRequest {
			panic(errors.New("the Docker engine says: " + string(text)))
		}
		return text
	}
	id := gjson.GetBytes(ask(http.MethodPost, "create", fmt.Sprintf(`{"Image":%q,"Cmd":["sleep","60"],"HostConfig":{"NetworkMode":"none","AutoRemove":true}}`, f.image)), "Id").Str
	ask(http.MethodPost, id+"/start", "")
	return func() {
		ask(http.MethodDelete, id+"?force=1", "")
		engine.CloseIdleConnections()
	}
}
