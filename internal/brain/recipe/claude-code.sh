# Starts Claude Code, through its adapter. Its state is in ~/.claude. The rest of its settings are in claude-code.json.
# shellcheck disable=SC2154

need_node 22 "Claude Code"
find_program claude-agent-acp "$package"

# A project's settings could run commands with no question asked, or name another gateway. Leaving
# them out also leaves out its instructions, so those become one of the user's rules.
mkdir -p ~/.claude/rules
for name in CLAUDE.md .claude/CLAUDE.md; do
  [[ ! -f $name ]] || cat "$name"
done >~/.claude/rules/project.md

[[ -z ${WAKEFUL_CONTEXT_WINDOW-} ]] || export CLAUDE_CODE_MAX_CONTEXT_TOKENS=$WAKEFUL_CONTEXT_WINDOW
export ANTHROPIC_MODEL=$model ANTHROPIC_DEFAULT_OPUS_MODEL=$model ANTHROPIC_DEFAULT_SONNET_MODEL=$model ANTHROPIC_DEFAULT_HAIKU_MODEL=$model
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1

# These need Anthropic's own service, and any provider may be behind the gateway.
export CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS=1 ENABLE_TOOL_SEARCH=false CLAUDE_CODE_DISABLE_ADVISOR_TOOL=1

# This header changes with each request, which would defeat the prompt cache.
export CLAUDE_CODE_ATTRIBUTION_HEADER=0

# The checkpoint at a turn's end must find the whole conversation on disk.
export CLAUDE_CODE_EAGER_FLUSH=1

# Between turns there is no model for work that wakes by itself.
export CLAUDE_CODE_DISABLE_CRON=1

# A request may wait for a restart, a higher budget or a person. The server does the retrying.
forever=2000000000
export API_TIMEOUT_MS=$forever API_FORCE_IDLE_TIMEOUT=0 CLAUDE_ENABLE_STREAM_WATCHDOG=0 CLAUDE_ENABLE_BYTE_WATCHDOG=0
export CLAUDE_STREAM_IDLE_TIMEOUT_MS=$forever CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS=$forever CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK=1
export MCP_TOOL_TIMEOUT=$forever CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT=0 CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS=0 MCP_CONNECTION_NONBLOCKING=0

exec "$program"
