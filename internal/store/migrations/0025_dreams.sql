-- +goose Up

-- What a dream is found by, and how far it has come. A dream is active until it has
-- ended and its session has stopped. Until then held_store is the store that it
-- updates in place, if it does.
CREATE TABLE dreams (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    status       TEXT NOT NULL,
    active       BOOLEAN NOT NULL,
    held_store   TEXT NOT NULL,
    clock_start  BIGINT NOT NULL, -- from when its time limit counts
    progress     TEXT NOT NULL
);
CREATE INDEX dreams_active ON dreams (workspace_id, id) WHERE active;

-- The sessions that each dream reads. A row stays for as long as the dream's own
-- session may quote the input session.
CREATE TABLE dream_inputs (
    workspace_id TEXT NOT NULL,
    dream_id     TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    deleted      BOOLEAN NOT NULL,
    PRIMARY KEY (dream_id, session_id)
);
CREATE INDEX dream_inputs_by_session ON dream_inputs (session_id);
CREATE INDEX dream_inputs_deleted ON dream_inputs (dream_id) WHERE deleted;
