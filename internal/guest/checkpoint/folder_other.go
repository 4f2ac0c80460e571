//go:build !linux

package checkpoint

import "errors"

// Hands run on Linux. Elsewhere only the side that has the blobs is used.

func (f folder) lend(string, int) (func(), error) { return nil, errors.ErrUnsupported }

func (f folder) sync() error { return errors.ErrUnsupported }
