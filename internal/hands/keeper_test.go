package hands

import "github.com/wakeful/wakeful/internal/guest"

var _ keeper = (*guest.Link)(nil)
