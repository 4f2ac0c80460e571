// Package anthropic serves Claude models through the Messages API.
//
// It sends history exactly as it was given, apart from cache marks and what
// only another model takes, so that thinking signatures and cached prefixes stay
// valid. It makes one attempt per call, bounds that attempt's silences and size,
// and reports each failure as a [*model.Error] that never holds the key. It
// takes no key or address from the environment.
package anthropic

import (
	"net/http"
	"time"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/claude"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// DefaultContentTimeout is the default of [Config.ContentTimeout].
const DefaultContentTimeout time.Duration = remote.DefaultContentTimeout

// Config holds a provider's settings. A zero field takes its default.
type Config struct {
	APIKey  string
	BaseURL string

	// Name is the provider's name, if it has one. Errors then point to that provider's
	// settings, and not to the server's variables for Anthropic.
	Name string

	// WorkspaceID names the Anthropic workspace to act in, for a key that spans several.
	WorkspaceID string
	// Headers are added to every request, and replace any of the same name. No error
	// shows their values.
	Headers http.Header

	// MaxOutputTokens limits a reply, thinking included. The default is the most that
	// each Claude allows, and 8,192 for any other model.
	MaxOutputTokens int

	// Window is the context window in tokens, for a model whose window the
	// service does not give. The default is what is known of each Claude.
	Window int

	// ByteTimeout ends an attempt that receives nothing at all for this long.
	// The default is 3 minutes.
	ByteTimeout time.Duration
	// ContentTimeout ends an attempt that receives only pings for this long.
	// The default is 30 minutes, since a model may think in silence.
	ContentTimeout time.Duration
}

// New returns a provider that is also a [model.Encoder]. Without a key it lists no
// models, and its errors say what to set.
//
// It treats an unknown "claude-" id like the newest model in all but its window, unless the id
// names a version before 4.6. It knows nothing about other ids, but sends them too, since a
// gateway may serve them.
func New(cfg Config) model.Provider { return claude.New(claude.Config(cfg)) }
