package externaltools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/wire"
)

// downloadTimeout is how long an image or a document may take to arrive.
const downloadTimeout = 30 * time.Second

// Download returns at most limit bytes from a URL. Each redirect passes the guard anew.
func (r *Runner) Download(ctx context.Context, c egress.Caller, n wire.Networking, address string, limit int64) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.Host == "" {
		return nil, errors.New("it is not an http or https URL")
	}
	req.Header.Set("User-Agent", "Wakeful")
	client := http.Client{Timeout: downloadTimeout, Transport: r.gateway.Transport(c, egress.Policy{Limited: n.Limited(), Hosts: n.AllowedHosts})}
	res, err := client.Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapper.Err
	} else if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the host answered HTTP %d", res.StatusCode)
	}
	return io.ReadAll(io.LimitReader(res.Body, limit))
}
