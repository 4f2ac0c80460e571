-- +goose Up

-- The oldest format that a release has had.
-- Times are microseconds since 1970. Payloads are JSON, kept as text.

CREATE TABLE api_keys (
    id             TEXT PRIMARY KEY,
    workspace_id   TEXT NOT NULL,
    hash           TEXT NOT NULL UNIQUE,
    name           TEXT NOT NULL DEFAULT 'operator',
    role           TEXT NOT NULL DEFAULT 'admin',
    hint           TEXT NOT NULL DEFAULT '',
    rate_limit     BIGINT,
    created_at     BIGINT,
    revoked_at     BIGINT,
    environment_id TEXT NOT NULL DEFAULT '' -- the self-hosted environment of a worker's key
);
CREATE INDEX api_keys_by_workspace ON api_keys (workspace_id, id);

-- Every object of the API, in the shape that clients see.
CREATE TABLE objects (
    workspace_id TEXT NOT NULL,
    kind         TEXT NOT NULL,
    id           TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    archived     BOOLEAN NOT NULL,
    doc          TEXT NOT NULL,
    PRIMARY KEY (workspace_id, kind, id)
);

-- What changes with each append, apart from the session's large document.
CREATE TABLE sessions (
    id             TEXT PRIMARY KEY,
    workspace_id   TEXT NOT NULL,
    agent_id       TEXT NOT NULL,
    agent_version  BIGINT NOT NULL,
    environment_id TEXT NOT NULL,
    sandbox_id     TEXT NOT NULL,
    status         TEXT NOT NULL,
    seq            BIGINT NOT NULL,
    state          TEXT NOT NULL,
    needs_brain    BOOLEAN NOT NULL,
    lease_holder   TEXT NOT NULL DEFAULT '',
    lease_epoch    BIGINT NOT NULL DEFAULT 0,
    unread         BOOLEAN NOT NULL DEFAULT FALSE, -- it has input that no brain has decided on yet
    egress_seq     BIGINT NOT NULL DEFAULT 0,
    waiting        BOOLEAN NOT NULL DEFAULT FALSE, -- it has a call that awaits confirmation
    deployment_id  TEXT NOT NULL DEFAULT ''
);
CREATE INDEX sessions_needing_brain ON sessions (id) WHERE needs_brain;
CREATE INDEX sessions_waiting ON sessions (id) WHERE waiting;
CREATE INDEX sessions_busy ON sessions (id) WHERE status IN ('running', 'rescheduling');
CREATE INDEX sessions_by_deployment ON sessions (deployment_id) WHERE deployment_id <> '';

CREATE TABLE entries (
    workspace_id TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    id           TEXT NOT NULL,
    type         TEXT NOT NULL,
    time         BIGINT NOT NULL,
    body         TEXT,
    private      TEXT,
    thread       TEXT NOT NULL DEFAULT '',       -- the child thread that it belongs to, if any
    surfaced     BOOLEAN NOT NULL DEFAULT FALSE, -- it also shows among the session's own entries
    PRIMARY KEY (session_id, seq)
);
CREATE UNIQUE INDEX entries_by_id ON entries (id, session_id);
CREATE INDEX entries_by_thread ON entries (session_id, thread, seq) WHERE thread <> '';

-- A row outlives its session until the sandbox's files are gone.
CREATE TABLE sandboxes (
    id             TEXT PRIMARY KEY,
    workspace_id   TEXT NOT NULL,
    fate           TEXT NOT NULL DEFAULT '',
    live           BOOLEAN NOT NULL DEFAULT FALSE, -- it may have processes
    origin         TEXT NOT NULL DEFAULT '',       -- tells its current files from an older copy
    provider       TEXT NOT NULL DEFAULT '',
    image          TEXT NOT NULL DEFAULT '',
    environment_id TEXT NOT NULL DEFAULT '',
    owner_id       TEXT NOT NULL DEFAULT '', -- the session whose credentials it uses
    layer          TEXT NOT NULL DEFAULT '',
    node           TEXT NOT NULL DEFAULT ''  -- the node that has its files, or its link
);
CREATE INDEX sandboxes_doomed ON sandboxes (id) WHERE fate <> '';
CREATE INDEX sandboxes_live ON sandboxes (id) WHERE live;
CREATE INDEX sandboxes_by_layer ON sandboxes (layer) WHERE layer <> '';

-- The replies to requests that carried an Idempotency-Key.
CREATE TABLE receipts (
    workspace_id TEXT NOT NULL,
    key          TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    subject_id   TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    reply        TEXT NOT NULL,
    PRIMARY KEY (workspace_id, key)
);
CREATE INDEX receipts_by_age ON receipts (created_at);
CREATE INDEX receipts_by_subject ON receipts (subject_id);

-- refs counts the blobs and checkpoints that link to a blob. holder names the
-- sandbox that is still building the tree which the blob will be part of.
CREATE TABLE blobs (
    workspace_id TEXT NOT NULL,
    hash         BYTEA NOT NULL,
    refs         BIGINT NOT NULL,
    holder       TEXT NOT NULL,
    PRIMARY KEY (workspace_id, hash)
);
CREATE INDEX blobs_unreferenced ON blobs (holder) WHERE refs = 0;

-- Apart from the counts, so that counting never rewrites a large row.
CREATE TABLE blob_contents (
    workspace_id TEXT NOT NULL,
    hash         BYTEA NOT NULL,
    links        BYTEA NOT NULL,
    data         BYTEA NOT NULL,
    object       TEXT NOT NULL DEFAULT '', -- its name in the bucket, if the data is there; no name is used twice
    PRIMARY KEY (workspace_id, hash)
);
CREATE INDEX blob_contents_in_bucket ON blob_contents (object) WHERE object <> '';

-- The last checkpoint of each turn.
CREATE TABLE checkpoints (
    workspace_id TEXT NOT NULL,
    sandbox_id   TEXT NOT NULL,
    turn         BIGINT NOT NULL,
    root         BYTEA NOT NULL,
    PRIMARY KEY (sandbox_id, turn)
);

-- Every row is sealed under the same master key. The owner is a vault or a
-- session, or empty for the server's own.
CREATE TABLE secrets (
    workspace_id TEXT NOT NULL,
    id           TEXT NOT NULL,
    owner        TEXT NOT NULL,
    sealed       BYTEA NOT NULL,

    -- No OAuth refresh begins before held_until: the claimant's is under way
    -- or, if there is none, the last one failed.
    claimant     TEXT NOT NULL DEFAULT '',
    held_until   BIGINT NOT NULL DEFAULT 0,

    PRIMARY KEY (workspace_id, id)
);
CREATE INDEX secrets_by_owner ON secrets (workspace_id, owner);

CREATE TABLE workspaces (
    id         TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);

-- The audit: each request that was made or refused for a session.
CREATE TABLE egress (
    workspace_id TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    doc          TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
);

-- A harness's state at one position of a log. It is only a cache.
CREATE TABLE snapshots (
    session_id   TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    time         BIGINT NOT NULL,
    data         BYTEA NOT NULL
);

-- A session whose entries and checkpoints are still being written.
CREATE TABLE drafts (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    life         TEXT NOT NULL DEFAULT '' -- the process that is writing it, or removing it
);

-- The blobs that a draft was given. Each row counts as a reference.
CREATE TABLE draft_blobs (
    draft_id TEXT NOT NULL,
    hash     BYTEA NOT NULL,
    PRIMARY KEY (draft_id, hash)
);

-- The sandboxes that each session may use.
CREATE TABLE hands (
    workspace_id TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    sandbox_id   TEXT NOT NULL,
    PRIMARY KEY (session_id, sandbox_id)
);
CREATE INDEX hands_by_sandbox ON hands (sandbox_id);

-- The work items of self-hosted environments. A poll sets offered_at, and gives
-- out a token in the name of its key. A lease runs out at expires_at.
CREATE TABLE work (
    id             TEXT PRIMARY KEY,
    workspace_id   TEXT NOT NULL,
    environment_id TEXT NOT NULL,
    session_id     TEXT NOT NULL,
    state          TEXT NOT NULL,
    offered_at     BIGINT NOT NULL,
    expires_at     BIGINT NOT NULL,
    key_id         TEXT NOT NULL,
    token_hash     TEXT NOT NULL,
    doc            TEXT NOT NULL
);
CREATE INDEX work_by_environment ON work (environment_id, id);
CREATE INDEX work_queued ON work (environment_id, id) WHERE state = 'queued';
CREATE INDEX work_by_session ON work (session_id, state);
CREATE INDEX work_by_token ON work (token_hash);
CREATE INDEX work_leased ON work (expires_at) WHERE expires_at > 0;

-- The bytes of a file or of a skill's version. Each row counts as a reference to its root.
CREATE TABLE contents (
    workspace_id TEXT NOT NULL,
    owner_id     TEXT NOT NULL,
    path         TEXT NOT NULL,
    root         BYTEA NOT NULL,
    sha256       TEXT NOT NULL,
    size         BIGINT NOT NULL,
    executable   BOOLEAN NOT NULL,
    PRIMARY KEY (workspace_id, owner_id, path)
);

-- A file is gone from the moment that it expires, which is also how it is deleted.
-- output is its path in its session's outputs folder, if it lies there.
CREATE TABLE files (
    workspace_id TEXT NOT NULL,
    id           TEXT NOT NULL,
    scope_id     TEXT NOT NULL,
    output       TEXT NOT NULL,
    size         BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    doc          TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id)
);
CREATE INDEX files_by_scope ON files (scope_id, id);
CREATE UNIQUE INDEX files_put_out ON files (scope_id, output) WHERE output <> '';
CREATE INDEX files_expiring ON files (expires_at) WHERE expires_at > 0;

CREATE TABLE memories (
    workspace_id TEXT NOT NULL,
    store_id     TEXT NOT NULL,
    id           TEXT NOT NULL,
    path         TEXT NOT NULL,
    version_id   TEXT NOT NULL,
    doc          TEXT NOT NULL,
    PRIMARY KEY (store_id, path)
);
CREATE UNIQUE INDEX memories_by_id ON memories (id);

-- seq counts a store's changes in the order of their commits. The text is
-- bytes because it may hold a NUL.
CREATE TABLE memory_versions (
    workspace_id TEXT NOT NULL,
    store_id     TEXT NOT NULL,
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    memory_id    TEXT NOT NULL,
    operation    TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    doc          TEXT NOT NULL,
    content      BYTEA,
    PRIMARY KEY (store_id, id)
);
CREATE UNIQUE INDEX memory_versions_in_order ON memory_versions (store_id, seq);
CREATE INDEX memory_versions_by_memory ON memory_versions (memory_id, id);

-- The stores that each session has.
CREATE TABLE memory_mounts (
    workspace_id TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    store_id     TEXT NOT NULL,
    PRIMARY KEY (session_id, store_id)
);

-- What an environment installs, under a name that is a hash of it. A provider builds
-- each once, and keeps it while a sandbox has it or one had it of late.
CREATE TABLE layers (
    name         TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    provider     TEXT NOT NULL,
    chosen_at    BIGINT NOT NULL,
    recipe       TEXT NOT NULL
);

-- The servers that share a PostgreSQL database. The id is a data directory's, and
-- life names the process that has it now. A lease holds while its holder is a life
-- that is alive, so one write renews all of a node's.
CREATE TABLE nodes (
    id          TEXT PRIMARY KEY,
    life        TEXT NOT NULL,
    brains      BOOLEAN NOT NULL,
    seen_at     BIGINT NOT NULL,
    alive_until BIGINT NOT NULL
);

-- What a node still has of a sandbox that went on without it.
CREATE TABLE strays (
    node       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    provider   TEXT NOT NULL,
    origin     TEXT NOT NULL,
    live       BOOLEAN NOT NULL,
    PRIMARY KEY (node, sandbox_id)
);

-- Objects that may be in the bucket and are no blob's, with when to delete them.
CREATE TABLE loose_objects (
    name TEXT PRIMARY KEY,
    due  BIGINT NOT NULL
);
CREATE INDEX loose_objects_due ON loose_objects (due);

-- What a deployment is found by. Its next tick is due, or 0, and fired was its last.
CREATE TABLE deployments (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    agent_id     TEXT NOT NULL,
    status       TEXT NOT NULL,
    due          BIGINT NOT NULL DEFAULT 0,
    fired        BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX deployments_due ON deployments (due) WHERE due > 0;

CREATE TABLE runs (
    workspace_id  TEXT NOT NULL,
    id            TEXT NOT NULL,
    deployment_id TEXT NOT NULL,
    cause         TEXT NOT NULL,
    failed        BOOLEAN NOT NULL,
    created_at    BIGINT NOT NULL,
    doc           TEXT NOT NULL,
    PRIMARY KEY (workspace_id, id)
);
CREATE INDEX runs_by_deployment ON runs (deployment_id, id);

-- The types of events that each enabled webhook endpoint asks for.
CREATE TABLE subscriptions (
    workspace_id TEXT NOT NULL,
    type         TEXT NOT NULL,
    endpoint_id  TEXT NOT NULL,
    PRIMARY KEY (workspace_id, type, endpoint_id)
);

-- A pending delivery is next tried when it is due. An attempt begins by moving that
-- past its own end, which keeps other nodes away and outlasts a crash.
CREATE TABLE deliveries (
    workspace_id TEXT NOT NULL,
    endpoint_id  TEXT NOT NULL,
    id           TEXT NOT NULL,
    state        TEXT NOT NULL,
    queued_at    BIGINT NOT NULL,
    due          BIGINT NOT NULL,
    attempts     BIGINT NOT NULL DEFAULT 0,
    result       TEXT NOT NULL DEFAULT '',
    body         TEXT NOT NULL,
    PRIMARY KEY (endpoint_id, id)
);
CREATE INDEX deliveries_due ON deliveries (endpoint_id, due) WHERE state = 'pending';
CREATE INDEX deliveries_by_age ON deliveries (queued_at);
