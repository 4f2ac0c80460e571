-- +goose Up

-- One row, by which a database tells that it is a copy, and which objects it may delete.
CREATE TABLE ownership (
    place          TEXT NOT NULL,    -- where the database was when it was last opened
    owner          TEXT NOT NULL,    -- is in the name of each object uploaded from that place
    owns_inherited BOOLEAN NOT NULL, -- no other database needs the objects with other names
    bucket         TEXT NOT NULL,    -- the address at which its objects were last found
    sandbox_scope  TEXT NOT NULL     -- keeps a copy's sandboxes apart from its original's; empty in that
);
INSERT INTO ownership VALUES ('', '', FALSE, '', '');

-- What a copy leaves alone until it is resumed, because its original may be doing the same.
CREATE TABLE holds (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    kind         TEXT NOT NULL
);
