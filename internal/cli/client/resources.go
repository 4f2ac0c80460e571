package client

import (
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// Columns that several lists share.
var (
	IDColumn      = terminal.Column{Title: "ID", Path: "id"}
	CreatedColumn = terminal.Column{Title: "CREATED", Path: "created_at", Format: terminal.AsTime}
	updatedColumn = terminal.Column{Title: "UPDATED", Path: "updated_at", Format: terminal.AsTime}
	agentColumns  = []terminal.Column{IDColumn, {Title: "VERSION", Path: "version"}, {Title: "MODEL", Path: "model.id"}, updatedColumn, {Title: "NAME", Path: "name"}}
)

// The API's resources. Free text goes in the last column, so that it cannot shift the others.
var (
	Sessions = &Resource{
		Noun: "session", Plural: "sessions", Path: "v1/sessions", Prefix: "sesn_", NameField: "title", IDOnly: true, Archived: true,
		Columns: []terminal.Column{
			IDColumn, {Title: "STATUS", Path: "status"}, {Title: "MODEL", Path: "agent.model.id"},
			{Title: "COST", Path: "usage.list_cost.amount", Format: terminal.AsCost}, CreatedColumn, {Title: "TITLE", Path: "title"},
		},
	}
	SessionHands = &Resource{
		Noun: "hand", Plural: "a session's hands: its sandboxes, and whether they run", Path: "wakeful/v1/sessions/%s/hands", Parent: Sessions, Unpaged: true,
		Columns: []terminal.Column{{Title: "NAME", Path: "name"}, {Title: "STATUS", Path: "status"}, {Title: "ENVIRONMENT", Path: "environment_id"}, {Title: "OWNER", Path: "from_session_id"}},
	}
	SessionTerminals = &Resource{
		Noun: "terminal", Plural: "the terminals that people have opened in a session", Path: "wakeful/v1/sessions/%s/terminals", Parent: Sessions,
		Columns: []terminal.Column{
			IDColumn, {Title: "HAND", Path: "hand"}, {Title: "KEY", Path: "key_id"},
			{Title: "OPENED", Path: "created_at", Format: terminal.AsTime}, {Title: "CLOSED", Path: "closed_at", Format: terminal.AsTime},
			{Title: "STATUS", Path: "exit_status"}, {Title: "REASON", Path: "reason"},
		},
	}
	Agents = &Resource{
		Noun: "agent", Plural: "agents", Path: "v1/agents", Prefix: "agent_", NameField: "name", Archived: true, ArchiveOnly: true, Columns: agentColumns,
	}
	AgentVersions = &Resource{Noun: "version", Plural: "an agent's versions", Path: "v1/agents/%s/versions", Parent: Agents, Columns: agentColumns}
	Environments  = &Resource{
		Noun: "environment", Plural: "environments", Path: "v1/environments", Prefix: "env_", NameField: "name", Archived: true,
		Columns: []terminal.Column{IDColumn, {Title: "TYPE", Path: "config.type"}, {Title: "NETWORK", Path: "config.networking.type"}, updatedColumn, {Title: "NAME", Path: "name"}},
	}
	Vaults = &Resource{
		Noun: "vault", Plural: "vaults", Path: "v1/vaults", Prefix: "vlt_", NameField: "display_name", Archived: true,
		Columns: []terminal.Column{IDColumn, CreatedColumn, {Title: "NAME", Path: "display_name"}},
	}
	Credentials = &Resource{
		Noun: "credential", Plural: "credentials", Path: "v1/vaults/%s/credentials", Parent: Vaults, Prefix: "vcrd_", NameField: credentialKey, Archived: true,
		Columns: []terminal.Column{IDColumn, {Title: "TYPE", Path: "auth.type"}, updatedColumn, {Title: "FOR", Path: credentialKey}},
	}
	Files = &Resource{
		Noun: "file", Plural: "files", Path: "v1/files", Prefix: "file_", NameField: "filename",
		Columns: []terminal.Column{IDColumn, {Title: "SIZE", Path: "size_bytes", Format: terminal.AsSize}, CreatedColumn, {Title: "NAME", Path: "filename"}},
	}
	Skills = &Resource{
		Noun: "skill", Plural: "skills", Path: "v1/skills", Prefix: "skill_", NameField: "display_name",
		Columns: []terminal.Column{IDColumn, {Title: "SOURCE", Path: "source.type"}, updatedColumn, {Title: "NAME", Path: "display_name"}},
	}
	MemoryStores = &Resource{
		Noun: "memory store", Plural: "memory stores", Path: "v1/memory_stores", Prefix: "memstore_", NameField: "name", Archived: true,
		Columns: []terminal.Column{IDColumn, updatedColumn, {Title: "NAME", Path: "name"}},
	}
	Memories = &Resource{
		Noun: "memory", Plural: "a store's memories", Path: "v1/memory_stores/%s/memories", Parent: MemoryStores, Prefix: "mem_", NameField: "path",
		Columns: []terminal.Column{IDColumn, {Title: "SIZE", Path: "content_size_bytes", Format: terminal.AsSize}, updatedColumn, {Title: "PATH", Path: "path"}},
	}
	ServedModels = &Resource{
		Noun: "model", Plural: "the models that the server offers, its default first", Path: "v1/models", NameField: "display_name", IDOnly: true, pageSize: "1000",
		Columns: []terminal.Column{IDColumn, {Title: "WINDOW", Path: "max_input_tokens"}, {Title: "NAME", Path: "display_name"}},
	}
)

// credentialKey is the path of the field that identifies a credential, which differs by type.
const credentialKey = "[auth.secret_name,auth.mcp_server_url].0"
