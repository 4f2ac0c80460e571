-- +goose Up

-- The worker that an item was last offered to, and whether it has run a call.
ALTER TABLE work ADD COLUMN worker_id TEXT NOT NULL DEFAULT '';
ALTER TABLE work ADD COLUMN ran_calls BOOLEAN NOT NULL DEFAULT FALSE;

-- The worker that has the session's files. While that worker is present, and
-- up to reserved_until, the item is offered to no other.
ALTER TABLE work ADD COLUMN reserved_for TEXT NOT NULL DEFAULT '';
ALTER TABLE work ADD COLUMN reserved_until BIGINT NOT NULL DEFAULT 0;

-- The workers that sessions wait for. One has been in touch since arrived_at,
-- and counts as gone after present_until. Each poll or heartbeat keeps that at
-- least its patience ahead. declared says that the worker named its patience.
CREATE TABLE workers (
    workspace_id   TEXT NOT NULL,
    environment_id TEXT NOT NULL,
    id             TEXT NOT NULL,
    declared       BOOLEAN NOT NULL,
    patience       BIGINT NOT NULL,
    arrived_at     BIGINT NOT NULL,
    present_until  BIGINT NOT NULL,
    PRIMARY KEY (environment_id, id)
);
CREATE INDEX workers_by_presence ON workers (present_until);
