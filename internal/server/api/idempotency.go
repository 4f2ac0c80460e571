package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

var idempotencyKey = regexp.MustCompile(`^[ -~]{1,255}$`)

// idempotency returns the request's key, if it has one, and its fingerprint.
func idempotency(r *request, body []byte, decoded any) (key, hash string, err error) {
	key = r.Header.Get("Idempotency-Key")
	if key == "" {
		return "", "", nil
	}
	if !idempotencyKey.MatchString(key) {
		return "", "", refusal.Invalid("Idempotency-Key: must be 1 to 255 printable ASCII characters")
	}
	// A plain hash would let a copy of the database confirm a guessed secret. Bodies without
	// secrets use the plain hash, so that their receipts outlast a lost vault key.
	if wire.HoldsSecret(decoded) {
		body = r.vault.Fingerprint(body)
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%s %q\n", r.Method, r.URL.Path)
	sum.Write(body)
	return key, hex.EncodeToString(sum.Sum(nil)), nil
}

// replay returns the reply that the same request got before, or nil.
func replay(tx *store.Tx, key, hash string) ([]byte, error) {
	if key == "" {
		return nil, nil
	}
	receipt, err := tx.Receipt(key)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case receipt.RequestHash != hash:
		return nil, refusal.Invalid("Idempotency-Key: %s was used for a different request; use a new key", wire.Quote(key))
	default:
		return receipt.Reply, nil
	}
}

func hasReceipt(r *request, key string) (bool, error) {
	if key == "" {
		return false, nil
	}
	_, err := r.view().Receipt(key)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// once runs fn in a transaction and returns its reply, unless a reply is already stored
// under the key. The subject is the object to lock and to file the reply under. If it is
// empty, the reply is filed under its own id. With a nil fn, once only replays.
func once[Out any](w http.ResponseWriter, r *request, subject, key, hash string, fn func(*store.Tx) (Out, error)) (reply []byte, err error) {
	err = r.store.Write(r.Context(), r.tenant, func(tx *store.Tx) (err error) {
		if reply, err = replay(tx, key, hash); reply != nil || err != nil {
			w.Header().Set("Idempotent-Replayed", strconv.FormatBool(err == nil))
			return err
		}
		if fn == nil {
			return refusal.Conflict("Idempotency-Key: its object was deleted or its time ran out just now; try again")
		}
		if err := r.admitChange(tx.View); err != nil {
			return err
		}
		if subject != "" {
			if err := tx.Lock(subject); err != nil {
				return err
			}
		}
		tx.Creator = r.creator()
		out, err := fn(tx)
		if err != nil {
			return err
		}
		reply = wire.JSON(out)
		if key == "" {
			return nil
		}
		if fits, err := r.admitReceipt(tx.View); !fits {
			return err
		}
		return tx.PutReceipt(key, store.Receipt{RequestHash: hash, SubjectID: cmp.Or(subject, gjson.GetBytes(reply, "id").Str), Reply: reply})
	})
	return reply, err
}

// publish runs the last transaction of a request that builds an object in several
// transactions, and writes the reply.
func publish[Out any](w http.ResponseWriter, r *request, key, hash string, finish func(*store.Tx) (Out, error)) error {
	reply, err := once(w, r, "", key, hash, finish)
	if err == nil {
		writeJSON(w, http.StatusOK, reply)
	}
	return err
}
