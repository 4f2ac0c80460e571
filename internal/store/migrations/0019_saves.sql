-- +goose Up

-- A request that needs a sandbox's files takes a ticket. The node that has the sandbox
-- saves it, and then notes the ticket as served.
ALTER TABLE sandboxes ADD COLUMN saves_wanted BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN saves_served BIGINT NOT NULL DEFAULT 0;

-- An output that is replaced stays for forks, with an expiry of -1 and its path in
-- past_output. The times are those of its session's last entry at each moment, or 0.
ALTER TABLE files ADD COLUMN past_output TEXT NOT NULL DEFAULT '';
ALTER TABLE files ADD COLUMN written_after BIGINT NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN replaced_after BIGINT NOT NULL DEFAULT 0;
