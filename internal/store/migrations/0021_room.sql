-- +goose Up

-- Objects that are deleted, and whose rows are still being removed.
CREATE TABLE trash (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL
);

-- In bytes. Without one, the server's default applies.
ALTER TABLE workspaces ADD COLUMN storage_quota BIGINT;

-- The size of a blob's object in the bucket, or 0 until it has been measured.
ALTER TABLE blob_contents ADD COLUMN object_size BIGINT NOT NULL DEFAULT 0;
CREATE INDEX blob_contents_unmeasured ON blob_contents (object) WHERE object <> '' AND object_size = 0;

-- What a workspace stores is the sum of its rows here. On PostgreSQL each connection
-- has its own shard, so that a workspace's transactions do not wait for one row.
CREATE TABLE storage_used (
    workspace_id TEXT NOT NULL,
    shard        BIGINT NOT NULL,
    bytes        BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, shard)
);

{count entries: coalesce(octet_length(r.body), 0) + coalesce(octet_length(r.private), 0)}
{count blob_contents: octet_length(r.links) + octet_length(r.data) + r.object_size}
{count memory_versions: octet_length(r.doc) + coalesce(octet_length(r.content), 0)}
{count memories: octet_length(r.doc)}
{count objects: octet_length(r.doc)}
{count files: octet_length(r.doc)}
{count contents: octet_length(r.path)}
{count egress: octet_length(r.doc)}
{count snapshots: octet_length(r.data)}
{count receipts: octet_length(r.reply)}
{count secrets: octet_length(r.sealed)}
