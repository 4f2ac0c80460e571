package vault

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const (
	exchangeTimeout = 15 * time.Second
	claimTerm       = 2 * exchangeTimeout

	// While the database is down, new tokens wait in memory.
	saveEvery, saveLimit = 250 * time.Millisecond, time.Hour

	// The backoff after a failure doubles with each further failure.
	backoffAfterFault, backoffAfterRefusal = 2 * time.Second, 30 * time.Second
	maxDoublings                           = 5
)

// awaitRefresh refreshes a credential or, if somebody else is, waits a moment. A refresh
// outlives its caller, since the issuer may already have replaced the refresh token with a new
// one that only its response holds.
func (v *Vault) awaitRefresh(ctx context.Context, client *http.Client, c *openedCredential) error {
	result := make(chan error, 1)
	var poll <-chan time.Time
	done := make(chan struct{})
	if c.Refreshing || !v.beginRefresh(c.ID, done) {
		poll = time.After(pollEvery)
	} else {
		go func() {
			err := v.refresh(context.WithoutCancel(ctx), client, c)
			v.refreshes.Delete(c.ID)
			close(done)
			result <- err
		}()
	}
	select {
	case err := <-result:
		return err
	case <-poll:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// beginRefresh registers a refresh, and reports false if this process already has one for the
// credential. That prevents a second refresh while the first has tokens to save, even if an
// outage has let the first's claim expire.
func (v *Vault) beginRefresh(id string, done chan struct{}) bool {
	_, taken := v.refreshes.LoadOrStore(id, done)
	return !taken
}

// Close gives the refreshes under way time to save their tokens. Call it before
// closing the store.
func (v *Vault) Close() error {
	deadline := time.After(exchangeTimeout + time.Second)
	for id, done := range v.refreshes.Range {
		select {
		case <-done.(chan struct{}):
		case <-deadline:
			return fmt.Errorf("the refresh of credential %s was not saved; it may need a new refresh token", id)
		}
	}
	return nil
}

// refresh claims a refresh, makes it and records how it went. It does nothing
// if the credential is no longer as it was seen.
func (v *Vault) refresh(ctx context.Context, client *http.Client, seen *openedCredential) error {
	claimant := rand.Text()
	var claimed *openedCredential
	err := v.change(ctx, seen, func(tx *store.Tx, c *openedCredential) error {
		claimed = nil
		if c.Refreshing || string(c.Secret.Sealed) != string(seen.Secret.Sealed) {
			return nil
		}
		claimed = c
		return tx.ClaimRefresh(c.ID, claimant, claimTerm)
	})
	if err != nil || claimed == nil {
		return err
	}
	got := exchange(ctx, client, claimed.Auth.Refresh, claimed.CredentialSecrets)
	for deadline := time.Now().Add(saveLimit); ; time.Sleep(saveEvery) {
		err := v.change(ctx, claimed, func(tx *store.Tx, c *openedCredential) error {
			backoff := c.applyRefresh(got, claimed)
			if err := tx.ReleaseRefresh(c.ID, claimant, backoff); err != nil {
				return err
			}
			if err := store.Credentials(c.VaultID).Put(tx, c.Credential); err != nil {
				return err
			}
			if got.failure != nil && c.Failure == got.failure {
				if err := tx.Announce(c.Announcement("refresh_failed")); err != nil {
					return err
				}
			}
			return tx.RenewSecret(v.key.seal(c.Secret, wire.JSON(c.contents)))
		})
		if _, outage := errors.AsType[*store.Outage](err); !outage || time.Now().After(deadline) {
			return err
		}
	}
}

// change runs fn on a credential as it is now, unless it is gone.
func (v *Vault) change(ctx context.Context, was *openedCredential, fn func(*store.Tx, *openedCredential) error) error {
	return v.store.Write(ctx, was.Secret.Tenant, func(tx *store.Tx) error {
		if err := tx.Lock(was.VaultID); err != nil {
			return err
		}
		c, err := v.find(tx.View, withID(was.ID), was.VaultID)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return fn(tx, c)
	})
}

// applyRefresh applies the result of a refresh that was made with the credential as it was in used.
// It keeps whatever a user has replaced since. It returns how long to back off.
func (c *openedCredential) applyRefresh(got answer, used *openedCredential) (backoff time.Duration) {
	if c.RefreshToken != used.RefreshToken {
		return 0
	}
	c.RefreshToken = cmp.Or(got.refreshToken, c.RefreshToken)
	switch {
	case got.failure == nil && c.Value == used.Value:
		now := ids.Now()
		c.contents = contents{CredentialSecrets: c.CredentialSecrets, Refreshes: c.Refreshes + 1, Life: got.life}
		c.Value = got.accessToken
		c.Auth.ExpiresAt = nil
		c.UpdatedAt = wire.Time{Time: now}
		if got.life > 0 {
			c.Auth.ExpiresAt = &wire.Time{Time: now.Add(got.life)}
		}
	case got.failure != nil && c.UpdatedAt.Equal(used.UpdatedAt.Time):
		backoff = backoffAfterFault
		if got.failure.Refused() {
			backoff = backoffAfterRefusal
		}
		backoff <<= min(c.Failures, maxDoublings)
		c.Failure = got.failure
		c.Failures++
	}
	return backoff
}
