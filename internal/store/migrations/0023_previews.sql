-- +goose Up

-- Links to servers inside sandboxes. A link lasts until it expires, or until it or
-- the key that made it is revoked.
CREATE TABLE previews (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    hand         TEXT NOT NULL,
    port         BIGINT NOT NULL,
    token_hash   TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL
);
CREATE INDEX previews_by_session ON previews (session_id, id);

-- Where a node takes streams from the others, and the public key of its present process.
-- A temporary node is given no sandbox that it does not have already.
ALTER TABLE nodes ADD COLUMN peer_address TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN peer_key TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN is_temporary BOOLEAN NOT NULL DEFAULT FALSE;
