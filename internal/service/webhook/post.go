package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/wakeful/wakeful/internal/wire"
)

// maxAnswer is how much of a response is read, only so that the connection can be reused.
const maxAnswer = 64 << 10

type target struct {
	url, secret string
	transport   http.RoundTripper // not a client, so no redirect is followed
}

// post sends a delivery and describes the result. The description holds nothing from the
// response's body, which may come from a private service.
func (t target) post(ctx context.Context, d *wire.Delivery) (result string, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	req, err := t.sign(ctx, d)
	var answer *http.Response
	if err == nil {
		answer, err = t.transport.RoundTrip(req)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Sprintf("no answer in %v", answerLimit), false
	} else if err != nil {
		return strings.ToValidUTF8(fmt.Sprintf("%.500s", err), "?"), false
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswer)
	result = "HTTP " + strconv.Itoa(answer.StatusCode)
	if answer.StatusCode/100 == 3 {
		result += "; redirects are not followed, so give the endpoint its final URL"
	}
	return result, answer.StatusCode/100 == 2
}

func (t target) sign(ctx context.Context, d *wire.Delivery) (*http.Request, error) {
	if t.secret == "" {
		return nil, errors.New("the endpoint's signing secret is gone; give it a new one with `wakeful webhooks rotate`")
	}
	signer, err := standardwebhooks.NewWebhook(t.secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(d.ID, now, d.Event)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(d.Event))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "Wakeful")
	req.Header.Set(standardwebhooks.HeaderWebhookID, d.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return req, nil
}
