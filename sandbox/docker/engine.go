package docker

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	greetingLimit = 5 * time.Second
	callLimit     = 2 * time.Minute // of a request that moves no image or program
	maxReply      = 8 << 20
)

// An engine is a client of the few routes of the Engine API that sandboxes need.
type engine struct {
	APIVersion string `json:"ApiVersion"` // its own, since each has the fields that we use
	Os, Arch   string

	dial   func(context.Context) (net.Conn, error)
	client *http.Client
}

func connect(ctx context.Context, host string, secure *tls.Config) (*engine, error) {
	network, address, _ := strings.Cut(host, "://")
	if network != "unix" && network != "tcp" || address == "" || network == "unix" && secure != nil {
		return nil, fmt.Errorf("the Docker host %q is not unix:///PATH or tcp://HOST:PORT, or has certificates and is not the latter; "+
			"to reach one by ssh, forward its socket with ssh -L", host)
	}
	e := &engine{dial: func(ctx context.Context) (net.Conn, error) {
		if secure != nil {
			return (&tls.Dialer{Config: secure}).DialContext(ctx, network, address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	e.client = &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return e.dial(ctx) }, DisableKeepAlives: true,
	}}
	ctx, cancel := context.WithTimeout(ctx, greetingLimit)
	defer cancel()
	if err := e.call(ctx, http.MethodGet, "/version", nil, e); err != nil {
		return nil, fmt.Errorf("%w at %s (%w); start one, or name it with --docker-host", ErrNoEngine, host, err)
	}
	if e.Os != "linux" {
		return nil, fmt.Errorf("the Docker engine at %s runs %q containers; switch it to Linux ones", host, e.Os)
	}
	return e, nil
}

// A refusal is an error that the engine sent.
type refusal struct {
	status  int
	Message string
}

func (r *refusal) Error() string { return fmt.Sprintf("the Docker engine said: %.500s", r.Message) }

func refused(err error, statuses ...int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(statuses, r.status)
}

func refusalOf(resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<10))
	r := &refusal{resp.StatusCode, resp.Status}
	_ = json.Unmarshal(body, r) // or else the status has to do
	return r
}

// request takes a reader for a tar archive, and any other body for JSON.
func (e *engine) request(ctx context.Context, method, path string, in any) (*http.Request, error) {
	body, archive := in.(io.Reader)
	contentType := "application/x-tar"
	if !archive && in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(encoded)
		contentType = "application/json"
	}
	if e.APIVersion != "" {
		path = "/v" + e.APIVersion + path
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, body)
	if err == nil && body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	return req, err
}

// stream makes a request, and has read take its reply.
func (e *engine) stream(ctx context.Context, method, path string, in any, read func(io.Reader) error) error {
	req, err := e.request(ctx, method, path, in)
	if err != nil {
		return err
	}
	resp, err := e.client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("reach the Docker engine: %w", failure.Err)
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return refusalOf(resp)
	}
	return read(resp.Body)
}

// call makes a short request, and decodes its reply unless out is nil.
func (e *engine) call(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return e.stream(ctx, method, path, in, func(body io.Reader) error {
		if out == nil {
			return nil
		}
		return json.NewDecoder(io.LimitReader(body, maxReply)).Decode(out)
	})
}

// remove deletes something, if it exists. It waits for a removal that another has begun.
func (e *engine) remove(ctx context.Context, path string) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		err := e.call(ctx, http.MethodDelete, path, nil, nil)
		if refused(err, http.StatusNotFound) {
			return nil
		}
		if !refused(err, http.StatusConflict) || time.Now().After(deadline) {
			return err
		}
	}
}

// pull fetches an image, with no login. The engine reports a failure in mid-reply.
func (e *engine) pull(ctx context.Context, image string) error {
	if !strings.ContainsAny(path.Base(image), ":@") {
		image += ":latest" // or it would fetch every tag
	}
	return e.stream(ctx, http.MethodPost, "/images/create?fromImage="+url.QueryEscape(image), nil, func(body io.Reader) error {
		for progress := json.NewDecoder(body); progress.More(); {
			var step struct{ Error string }
			if err := progress.Decode(&step); err != nil {
				return err
			}
			if step.Error != "" {
				return &refusal{Message: step.Error}
			}
		}
		return nil
	})
}

// volumes lists those whose names begin with prefix.
func (e *engine) volumes(ctx context.Context, prefix string) (names []string, err error) {
	var list struct{ Volumes []struct{ Name string } }
	err = e.call(ctx, http.MethodGet, "/volumes?filters="+url.QueryEscape(`{"name":["`+prefix+`"]}`), nil, &list)
	for _, v := range list.Volumes {
		if strings.HasPrefix(v.Name, prefix) {
			names = append(names, v.Name)
		}
	}
	return names, err
}
