package prompt

import "github.com/wakeful/wakeful/harness/internal/snapshot"

// MarshalBinary encodes the builder for a harness's snapshot.
func (b *Builder) MarshalBinary() ([]byte, error) { return snapshot.Marshal(b.fields()...) }

// UnmarshalBinary restores the builder. It fails if another version encoded it.
func (b *Builder) UnmarshalBinary(data []byte) error { return snapshot.Unmarshal(data, b.fields()...) }

func (b *Builder) fields() []any {
	return []any{
		&b.prefix, &b.prefixSize, &b.messages, &b.parts, &b.answered, &b.asked, &b.systemWeight, &b.otherWeight,
		&b.system, &b.summarize, &b.reply, &b.calls, &b.paused, &b.ids, &b.thinkingRefused,
	}
}
