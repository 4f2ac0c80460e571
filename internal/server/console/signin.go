package console

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// How long a link can be used, and how long a browser stays signed in.
const (
	linkLife  = 15 * time.Minute
	tokenLife = 7 * 24 * time.Hour
)

const tokenPrefix = "wkc."

// Link returns the path and fragment of a link that signs one browser in as the operator.
// A fragment reaches no proxy's log.
func (c *Console) Link() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.codes == nil {
		c.codes = map[string]time.Time{}
	}
	maps.DeleteFunc(c.codes, func(_ string, expiry time.Time) bool { return time.Now().After(expiry) })
	code := rand.Text()
	c.codes[code] = time.Now().Add(linkLife)
	return Path + "#code=" + code
}

func (c *Console) redeem(code string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.codes, code)
	return time.Now().Before(c.codes[code])
}

// signIn trades a link's code or a key for a token, so that the browser keeps neither.
func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	answer := func(status int, body any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(wire.JSON(body))
	}
	refuse := func(status int, message string) {
		answer(status, map[string]any{"error": map[string]string{"message": message}})
	}
	var in struct{ Code, Key string }
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(30 * time.Second))
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10)).Decode(&in) != nil {
		refuse(http.StatusBadRequest, "Send a JSON object of at most 4 KiB, with a code or a key.")
		return
	}
	if in.Code != "" {
		in.Key = c.Key
		if !c.redeem(in.Code) {
			refuse(http.StatusUnauthorized, "That link has been used or has expired. Sign in with a key.")
			return
		}
	}
	key, err := c.Store.KeyOf(r.Context(), strings.TrimSpace(in.Key))
	switch {
	case errors.Is(err, store.ErrNotFound):
		refuse(http.StatusUnauthorized, "That is not one of this server's keys.")
	case err != nil:
		refuse(http.StatusServiceUnavailable, "The database cannot be reached. Try again.")
	case key.RevokedAt != nil:
		refuse(http.StatusUnauthorized, "That key has been revoked. Ask an admin for another.")
	case key.Role == wire.Worker, key.Role == wire.Harness:
		refuse(http.StatusForbidden, "That is a "+string(key.Role)+"'s key, which cannot see the console's pages.")
	default:
		answer(http.StatusOK, map[string]any{"token": c.token(key.ID, time.Now().Add(tokenLife).Unix()), "key": key})
	}
}

// token returns a sign-in token. It is signed and not stored, so it outlasts a restart.
func (c *Console) token(keyID string, expiry int64) string {
	claim := fmt.Sprintf("%s%s.%d", tokenPrefix, keyID, expiry)
	mac := hmac.New(sha256.New, c.Signing)
	mac.Write([]byte(claim))
	return fmt.Sprintf("%s.%x", claim, mac.Sum(nil))
}

// KeyID returns the id of the key that a token stands for, if the token is valid and has not
// expired.
func (c *Console) KeyID(token string) (string, bool) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 4 {
		return "", false
	}
	expiry, _ := strconv.ParseInt(parts[2], 10, 64) // the signature covers it
	return parts[1], time.Now().Unix() < expiry && hmac.Equal([]byte(token), []byte(c.token(parts[1], expiry)))
}
