package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

// layerLife is how long a layer is kept for later sessions once no sandbox uses it.
const layerLife = 7 * 24 * time.Hour

// A Recipe is what an environment has installed in its sandboxes.
type Recipe struct {
	Packages wire.Packages `json:"packages"`
	Setup    string        `json:"setup,omitempty"`

	// Program holds the packages of the session's harness, if that is an agent program.
	Program *wire.Packages `json:"program,omitempty"`
}

// ChooseLayer gives a sandbox the layer that a recipe makes with its provider and
// image. No two tenants share one.
func (tx *Tx) ChooseLayer(b *Sandbox, recipe Recipe) error {
	b.Layer = Digest(string(wire.JSON([]any{tx.tenant, b.Provider, b.Image, recipe})))[:32]
	return tx.exec(`INSERT INTO layers (name, workspace_id, provider, chosen_at, recipe) VALUES ($1, $2, $3, {now}, $4)
		ON CONFLICT (name) DO UPDATE SET chosen_at = excluded.chosen_at`, b.Layer, tx.tenant, b.Provider, string(wire.JSON(recipe)))
}

// Recipe returns the recipe of a sandbox's layer.
func (s *Store) Recipe(ctx context.Context, b Sandbox) (recipe Recipe, err error) {
	var doc []byte
	err = Patiently(ctx, func() error {
		return s.View(ctx, "").row(`SELECT recipe FROM layers WHERE name = $1`, b.Layer).scan(&doc)
	})
	return wire.As[Recipe](doc), err
}

const staleLayer = `chosen_at < {now} - $1 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE layer <> '' AND layer = layers.name)`

// StaleLayers returns the provider of each layer that nothing needs, by the layer's name.
func (s *Store) StaleLayers(ctx context.Context) (map[string]string, error) {
	providers := map[string]string{}
	err := s.View(ctx, "").each(`SELECT name, provider FROM layers WHERE `+staleLayer, []any{layerLife.Microseconds()}, func(rows *sql.Rows) error {
		var name, provider string
		err := rows.Scan(&name, &provider)
		providers[name] = provider
		return err
	})
	return providers, err
}

// ForgetLayer drops a stale layer, unless it has been chosen again or other nodes
// may not have seen that it is stale.
func (s *Store) ForgetLayer(ctx context.Context, name string) error {
	age := layerLife
	if s.Peers() > 0 {
		age += time.Hour
	}
	return s.exec(ctx, `DELETE FROM layers WHERE `+staleLayer+` AND name = $2`, age.Microseconds(), name)
}
