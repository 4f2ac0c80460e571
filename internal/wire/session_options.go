package wire

import "maps"

// WithSessionOptions returns an agent's metadata as one session runs it: the
// context policy and window in the session's own metadata override the agent's.
func (m Metadata) WithSessionOptions(own Metadata) (Metadata, error) {
	overrides := Metadata{}
	for _, key := range []string{"wakeful.context", "wakeful.context_window"} {
		if value, ok := own[key]; ok {
			overrides[key] = value
		}
	}
	if _, err := overrides.Options(); err != nil {
		return nil, err
	}
	merged := Metadata{}
	maps.Copy(merged, m)
	maps.Copy(merged, overrides)
	return merged, nil
}
