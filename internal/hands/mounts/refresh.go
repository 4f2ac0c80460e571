package mounts

import "context"

// Refresh brings the folders up to date for someone who enters the sandbox without a call.
// Any notes for the model are delivered with its next call.
func (m *Syncer) Refresh(ctx context.Context, folders []Folder) error {
	select {
	case m.lock <- struct{}{}:
		defer func() { <-m.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	v := &MountSync{Syncer: m, callRef: m.lastCaller, folders: folders, problems: map[string][]string{}}
	err := v.syncFolders(ctx, true)
	m.pendingNotes = append(m.pendingNotes, v.notes...)
	for _, problems := range v.problems {
		m.pendingNotes = append(m.pendingNotes, problems...)
	}
	m.pendingNotes = m.pendingNotes[:min(len(m.pendingNotes), maxNotes)]
	return err
}
