package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// A harness is a remote one, written against the HTTP API alone.
type harness struct {
	url, key, lease string
	client          http.Client
}

func (h *harness) post(ctx context.Context, path, effectKey string, body []byte) (gjson.Result, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url+path, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	req.Header.Set("X-Api-Key", h.key)
	req.Header.Set("Wakeful-Lease", h.lease)
	req.Header.Set("Wakeful-Effect-Key", effectKey)
	resp, err := h.client.Do(req)
	if err != nil {
		return gjson.Result{}, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s %s", path, resp.Status, reply)
	}
	return gjson.ParseBytes(reply), err
}

// run claims a wake, and takes steps until ctx ends. Like any client of a model API, it sends
// the whole conversation at each step.
func (h *harness) run(ctx context.Context) error {
	wake, err := h.post(ctx, "/wakeful/v1/harnesses/"+harnessName+"/claim", "", []byte(`{"lease_seconds":60}`))
	if err != nil {
		return err
	}
	h.lease = wake.Get("lease").Str
	path := "/wakeful/v1/sessions/" + wake.Get("session_id").Str + "/wakes/" + wake.Get("id").Str
	go h.keepLease(ctx, path)

	request := fmt.Appendf(nil, `{"model":%s,"max_tokens":1000,"system":%s,"tools":%s,"messages":[{"role":"user","content":%s}`,
		wake.Get("model").Raw, wake.Get("system").Raw, wake.Get("tools").Raw, wake.Get("input").Raw)
	for step := 0; ; step++ {
		reply, err := h.post(ctx, path+"/model/v1/messages", fmt.Sprint("model ", step), append(request, "]}"...))
		if err != nil {
			return err
		}
		use := reply.Get(`content.#(type=="tool_use")`)
		result, err := h.post(ctx, path+"/calls", fmt.Sprint("call ", step), []byte(use.Get("{name,input}").Raw))
		if err != nil {
			return err
		}
		request = fmt.Appendf(request, `,{"role":"assistant","content":%s},{"role":"user","content":[{"type":"tool_result","tool_use_id":%s,"content":%s}]}`,
			reply.Get("content").Raw, use.Get("id").Raw, result.Get("content").Raw)
	}
}

func (h *harness) keepLease(ctx context.Context, path string) {
	for {
		select {
		case <-time.After(5 * time.Second):
			_, _ = h.post(ctx, path+"/heartbeat", "", nil) // a lost lease fails the next step
		case <-ctx.Done():
			return
		}
	}
}
