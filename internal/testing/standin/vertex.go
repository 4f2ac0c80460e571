package standin

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// vertexRefreshToken is the secret in [VertexCredentials].
const vertexRefreshToken = "1//refresh-secret"

// Vertex stands in for Vertex AI's streamRawPredict, and at /token for Google's
// token service.
type Vertex struct {
	Messages        http.Handler // answers as the Messages API, such as a [Server]
	Project, Region string
	Token           string // it is issued, required, and passed on to Messages as the key
	Lifetime        int    // of a token in seconds; zero for no end

	Issued atomic.Int32 // how many tokens
}

// VertexCredentials returns a user's credentials file for a [Vertex] at address.
func VertexCredentials(address string) []byte {
	data, _ := json.Marshal(object{
		"type": "authorized_user", "client_id": "id", "client_secret": "client-secret",
		"refresh_token": vertexRefreshToken, "token_uri": address + "/token",
	})
	return data
}

func (v *Vertex) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/token" {
		v.issue(w, r)
		return
	}
	fail := func(status int, message string) {
		writeJSON(w, status, []object{{"error": object{"code": status, "message": message}}})
	}
	body := readBody(r)
	rest, here := strings.CutPrefix(r.URL.Path, "/v1/projects/"+v.Project+"/locations/"+v.Region+"/publishers/anthropic/models/")
	id, streams := strings.CutSuffix(rest, ":streamRawPredict")
	switch sent := r.Header.Get("Authorization"); {
	case sent != "Bearer "+v.Token:
		fail(http.StatusUnauthorized, "Request had invalid authentication credentials: "+sent)
	case !here || !streams || r.Method != http.MethodPost:
		fail(http.StatusNotFound, "no such publisher model")
	case !gjson.GetBytes(body, "stream").Bool():
		fail(http.StatusBadRequest, "the stand-in serves only streams")
	default:
		inner, err := unwrap(r, body, v.Token, strings.Replace(id, "@", "-", 1))
		if refusal, ok := errors.AsType[*Error](err); ok {
			refusal.write(w)
			return
		}
		v.Messages.ServeHTTP(w, inner)
	}
}

func (v *Vertex) issue(w http.ResponseWriter, r *http.Request) {
	if sent := r.PostFormValue("refresh_token"); sent != vertexRefreshToken {
		writeJSON(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "not valid: " + sent})
		return
	}
	v.Issued.Add(1)
	writeJSON(w, http.StatusOK, object{"access_token": v.Token, "token_type": "Bearer", "expires_in": v.Lifetime})
}
