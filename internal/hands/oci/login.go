package oci

import (
	"context"
	"fmt"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// helperTimeout is how long a credential helper may take. It may be waiting for a
// passphrase that nobody is there to type.
const helperTimeout = time.Minute

// WithLogin calls pull with the keychain's login for an image. The login is empty
// if the keychain is nil or has none.
//
// A public image must not depend on a login that has expired or a credential helper
// that is broken. So after either fails, WithLogin calls pull with an empty login.
func WithLogin(ctx context.Context, keychain authn.Keychain, image string, pull func(authn.AuthConfig) error) error {
	var anonymous authn.AuthConfig
	login, lookupErr := findLogin(ctx, keychain, image)
	err := pull(login)
	switch {
	case err == nil:
		return nil
	case lookupErr != nil:
		return fmt.Errorf("%w (no login was sent, because looking it up failed: %w)", err, lookupErr)
	case login != anonymous && pull(anonymous) == nil:
		return nil
	}
	return err
}

func findLogin(ctx context.Context, keychain authn.Keychain, image string) (authn.AuthConfig, error) {
	if keychain == nil {
		return authn.AuthConfig{}, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, helperTimeout, fmt.Errorf("the credential helper gave no answer in %v", helperTimeout))
	defer cancel()

	// Docker's keychain ignores the context while it runs a helper.
	var login authn.AuthConfig
	done := make(chan error, 1)
	go func() {
		var err error
		login, err = resolveLogin(ctx, keychain, image)
		done <- err
	}()
	select {
	case err := <-done:
		return login, err
	case <-ctx.Done():
		return authn.AuthConfig{}, context.Cause(ctx)
	}
}

func resolveLogin(ctx context.Context, keychain authn.Keychain, image string) (authn.AuthConfig, error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	auth, err := authn.Resolve(ctx, keychain, ref.Context())
	if err != nil {
		return authn.AuthConfig{}, err
	}
	login, err := authn.Authorization(ctx, auth)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return *login, nil
}
