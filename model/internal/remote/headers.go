package remote

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// LeastSecret is the length of the shortest text that errors hide. A shorter key is a dummy
// for a server that accepts any key, and hiding it would garble the errors.
const LeastSecret = 4

// ownHeaders describe the body and the connection, so no setting may change them.
var ownHeaders = []string{"Host", "Connection", "Content-Length", "Content-Type", "Content-Encoding", "Transfer-Encoding", "Accept-Encoding"}

// CheckHeaders says why extra headers cannot be sent, if they cannot. Its error
// holds none of their values.
func CheckHeaders(headers http.Header) error {
	for name, values := range headers {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("the name of an extra header holds a space or another stray character")
		case slices.Contains(ownHeaders, http.CanonicalHeaderKey(name)):
			return fmt.Errorf("the header %s cannot be set", name)
		case !ValidKey(strings.Join(values, "")):
			return fmt.Errorf("the value of the header %s holds a line break or another stray character", name)
		}
	}
	return nil
}

// HeaderSecrets returns the texts in extra headers that no error may show.
func HeaderSecrets(headers http.Header) (secrets []string) {
	for _, values := range headers {
		for _, value := range values {
			// A service may quote a token without the "Bearer" before it.
			_, token, _ := strings.Cut(value, " ")
			secrets = append(secrets, value, token)
		}
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return len(s) < LeastSecret })
}
