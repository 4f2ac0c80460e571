# Starts Codex, through its adapter. Its state is in ~/.codex.
# shellcheck disable=SC2154

need_node 20 Codex
find_program codex-acp "$package"

# Codex's own sandbox cannot start inside another. The adapter's one mode without it never asks,
# and no setting changes that. So a relay between the two replaces that mode's policy with the
# one that asks before each command and patch.
relay=$(mktemp -d)/codex.cjs
cat >"$relay" <<'END'
#!/usr/bin/env node
const codex = require("module").createRequire(process.env.CODEX_ADAPTER).resolve("@openai/codex/bin/codex.js");
const child = require("child_process").spawn(process.execPath, [codex, ...process.argv.slice(2)], { stdio: ["pipe", 1, 2] });
child.on("exit", (status) => process.exit(status ?? 1));
require("readline").createInterface({ input: process.stdin })
  .on("line", (line) => child.stdin.write(line.replace('"approvalPolicy":"never"', '"approvalPolicy":"untrusted"') + "\n"))
  .on("close", () => child.stdin.end());
END
chmod +x "$relay"
CODEX_ADAPTER=$(realpath "$program")
export CODEX_ADAPTER CODEX_PATH=$relay INITIAL_AGENT_MODE=agent-full-access NO_BROWSER=1

# The gateway's port changes with each start, so the settings are written each time. A project that
# is not trusted brings no settings, rules or hooks. The gateway applies the policies of its own tools.
export CODEX_HOME=$HOME/.codex
mkdir -p "$CODEX_HOME"
cat >"$CODEX_HOME/config.toml" <<END
model = "$model"
model_provider = "wakeful"
sandbox_mode = "danger-full-access"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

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
