package repeat_test

import (
	"context"
	"errors"
	"testing"

	"github.com/wakeful/wakeful/internal/service/repeat"
	"github.com/wakeful/wakeful/internal/store"
)

func TestOutagesAndShutdownsAreNotLoggedAgain(t *testing.T) {
	failure := errors.New("a bug")
	ended, end := context.WithCancel(t.Context())
	end()
	if !repeat.Newsworthy(t.Context(), failure) {
		t.Error("an ordinary error is left out")
	}
	if repeat.Newsworthy(t.Context(), errors.Join(&store.Outage{})) {
		t.Error("an outage is logged by each job that meets it")
	}
	if repeat.Newsworthy(ended, failure) {
		t.Error("an error during a shutdown is logged")
	}
}
