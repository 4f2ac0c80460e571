//go:build !linux

package checkpoint

import "errors"

// Guests run on Linux. Other systems use only the server's side of this package.

func (f folder) grant(string, int) (func(), error) { return nil, errors.ErrUnsupported }

func (f folder) sync() error { return errors.ErrUnsupported }
