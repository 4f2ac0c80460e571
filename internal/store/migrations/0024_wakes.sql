-- +goose Up

-- The remote harness that a key with the role harness serves.
ALTER TABLE api_keys ADD COLUMN harness TEXT NOT NULL DEFAULT '';

-- The open wake of each session that runs on a remote harness.
CREATE TABLE wakes (
    session_id   TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    harness      TEXT NOT NULL,
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,  -- of the entry that began it
    wanted       BOOLEAN NOT NULL, -- it needs a process: it is neither paused nor ending
    away         BOOLEAN NOT NULL, -- the log says that the harness is away

    -- With no lease, term is 0 and free_at is when the wake was offered.
    -- With one, free_at is when that runs out.
    epoch        BIGINT NOT NULL,
    key_id       TEXT NOT NULL,
    term         BIGINT NOT NULL,
    free_at      BIGINT NOT NULL,

    doc          TEXT NOT NULL
);
CREATE INDEX wakes_wanted ON wakes (workspace_id, harness, free_at) WHERE wanted;
