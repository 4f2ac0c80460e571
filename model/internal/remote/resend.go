package remote

import "bytes"

// Resend sends the body that encode gives, and again for as long as amend reports
// that it has changed something in answer to the failure. A change that leaves the
// body as it was costs no request: amend gets the same failure again.
func Resend[T any](encode func() ([]byte, error), send func(body []byte) (T, error), amend func(failure error) bool) (T, error) {
	var result T
	var refused []byte
	var failure error
	for {
		body, err := encode()
		if err != nil {
			return result, err
		}
		if !bytes.Equal(body, refused) {
			result, failure = send(body)
			refused = body
		}
		if failure == nil || !amend(failure) {
			return result, failure
		}
	}
}
