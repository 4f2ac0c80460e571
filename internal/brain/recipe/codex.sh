# Starts Codex, through its adapter. Its state is in ~/.codex.
# shellcheck disable=SC2154

need_node 20 Codex
find_program codex-acp "$package"

# The adapter starts this in the place of Codex. See codex.cjs.
scratch=$(mktemp -d)
printf '%s\n' "$relay" >"$scratch/codex.cjs"
chmod +x "$scratch/codex.cjs"
CODEX_ADAPTER=$(realpath "$program")
export CODEX_ADAPTER CODEX_PATH=$scratch/codex.cjs CODEX_MODEL=$model INITIAL_AGENT_MODE=agent-full-access NO_BROWSER=1

# Otherwise the adapter reports a failed call, because the settings below name the gateway's MCP server too.
export DISABLE_MCP_CONFIG_FILTERING=true

# The gateway's port changes with each start, so the settings are written each time. A project that
# is not trusted brings no settings, rules or hooks, and no instructions, which therefore become the
# user's. The gateway applies the policies of its own tools.
export CODEX_HOME=$HOME/.codex
mkdir -p "$CODEX_HOME"
{ [[ ! -f AGENTS.md ]] || cat AGENTS.md; } >"$CODEX_HOME/AGENTS.md"
cat >"$CODEX_HOME/config.toml" <<END
model = "$model"
model_provider = "wakeful"
model_catalog_json = "$scratch/models.json"
sandbox_mode = "danger-full-access"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
tools.experimental_request_user_input.enabled = false

[model_providers.wakeful]
name = "Wakeful"
base_url = "$OPENAI_BASE_URL"
env_key = "WAKEFUL_GATEWAY_KEY"
wire_api = "responses"
stream_idle_timeout_ms = 2000000000

[mcp_servers.wakeful]
url = "$WAKEFUL_GATEWAY/mcp"
bearer_token_env_var = "WAKEFUL_GATEWAY_KEY"
default_tools_approval_mode = "approve"
required = true
startup_timeout_sec = 120
tool_timeout_sec = 2000000

[projects."$PWD"]
trust_level = "untrusted"

[features]
# The adapter does not report the end of a subagent's calls.
multi_agent = false
apps = false
plugins = false
remote_plugin = false
tool_suggest = false
hooks = false
goals = false
image_generation = false
enable_request_compression = false
api_key_model_discovery = false
END
exec "$program"
