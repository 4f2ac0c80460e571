package store

import (
	"errors"
	"maps"
	"testing"
)

func TestALayerIsKeptWhileItIsUsedOrNew(t *testing.T) {
	s, err := Config{Dir: t.TempDir()}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	used, old, recent := Sandbox{ID: "sbx_1"}, Sandbox{Provider: "docker"}, Sandbox{Image: "other"}
	err = s.Write(t.Context(), DefaultTenant, func(tx *Tx) error {
		return errors.Join(tx.ChooseLayer(&used, Recipe{}), tx.AddSandbox(used), tx.ChooseLayer(&old, Recipe{}),
			tx.exec(`UPDATE layers SET chosen_at = 0`), tx.ChooseLayer(&recent, Recipe{}))
	})
	stale, failure := s.StaleLayers(t.Context())
	if err := errors.Join(err, failure); err != nil || !maps.Equal(stale, map[string]string{old.Layer: "docker"}) {
		t.Fatalf("got %v, %v", stale, err)
	}
	for _, b := range []Sandbox{used, old, recent} {
		err := s.ForgetLayer(t.Context(), b.Layer)
		if _, absent := s.Recipe(t.Context(), b); err != nil || (absent != nil) != (b == old) {
			t.Errorf("%+v: %v, %v", b, err, absent)
		}
	}
}
