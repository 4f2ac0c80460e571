-- +goose Up

-- Who started a session: the key, and the installation of the CLI if it was one.
ALTER TABLE sessions ADD COLUMN creator_key TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN creator_client TEXT NOT NULL DEFAULT '';

-- An existing session's creator is known only if its tenant has never had a second key.
UPDATE sessions SET creator_key = (SELECT k.id FROM api_keys k WHERE k.workspace_id = sessions.workspace_id)
WHERE deployment_id = '' AND workspace_id IN (SELECT workspace_id FROM api_keys GROUP BY workspace_id HAVING COUNT(*) = 1);

CREATE INDEX sessions_by_creator ON sessions (creator_key, creator_client, id);
