# Starts OpenCode. Its state is in ~/.local/share/opencode.
# shellcheck disable=SC2154

find_program opencode "$package"

# A project's settings could allow tools, or run plugins, with no question asked. Turning them off
# also turns off its instructions, so those are named again below.
export OPENCODE_DISABLE_PROJECT_CONFIG=1 OPENCODE_PURE=1
instructions=
for name in CLAUDE.md AGENTS.md; do
  [[ ! -f $name ]] || instructions=\"$PWD/$name\"
done

# In spite of those variables, a second loader in this version runs a project's plugins.
if [[ ${WAKEFUL_BASH_POLICY-} != always_allow ]]; then
  for file in .opencode/plugin{,s}/{,.}*.{js,ts} {.,.opencode}/{opencode.json,opencode.jsonc}; do
    # A key could be spelled with an escape.
    if [[ -f $file && ($file == *.[jt]s || $(<"$file") =~ \"plugins?\"|\\u00) ]]; then
      fail "OpenCode would run the plugins in the project's $file with no question asked, which the agent's policy for bash forbids." \
        "Remove them, or allow bash."
    fi
  done
fi

export OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1 OPENCODE_DISABLE_DEFAULT_PLUGINS=1

# Its runtime would give up on an MCP call after 5 minutes of silence.
export BUN_CONFIG_HTTP_IDLE_TIMEOUT=0

# At each start it installs its plugin library in its settings folder, unless that looks done.
settings=${XDG_CONFIG_HOME:-$HOME/.config}/opencode
mkdir -p "$settings/node_modules"
[[ -e $settings/package-lock.json ]] || echo '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}' >"$settings/package-lock.json"

# With a window of 0 it compacts only after an overflow.
window=${WAKEFUL_CONTEXT_WINDOW:-0}

# Its search tools would download ripgrep. Without them, the model searches with a command.
search=deny
! type -P rg >/dev/null || search=ask

# The gateway applies the policies of its own tools. A task's requests for permission never reach
# the client, so it would wait forever. Snapshots would repeat the checkpoints' work.
export OPENCODE_CONFIG_CONTENT='{
  "enabled_providers": ["wakeful"],
  "provider": {"wakeful": {
    "npm": "@ai-sdk/anthropic",
    "options": {
      "baseURL": "{env:WAKEFUL_GATEWAY}/v1", "apiKey": "{env:WAKEFUL_GATEWAY_KEY}",
      "timeout": false, "headerTimeout": false, "chunkTimeout": false
    },
    "models": {"'$model'": {
      "attachment": true, "tool_call": true,
      "limit": {"context": '$window', "output": '$((window < 128000 ? window / 4 : 32000))'},
      "modalities": {"input": ["text", "image", "pdf"], "output": ["text"]}
    }}
  }},
  "model": "wakeful/'$model'",
  "small_model": "wakeful/'$model'",
  "instructions": ['$instructions'],
  "permission": {
    "*": "ask", "wakeful_*": "allow", "todowrite": "allow", "external_directory": "allow", "doom_loop": "allow",
    "grep": "'$search'", "glob": "'$search'", "task": "deny",
    "webfetch": "deny", "websearch": "deny", "question": "deny", "plan_enter": "deny", "plan_exit": "deny"
  },
  "agent": {"title": {"disable": true}},
  "experimental": {"mcp_timeout": 2000000000, "continue_loop_on_deny": true},
  "share": "disabled", "autoupdate": false, "snapshot": false, "lsp": false, "formatter": false
}'

# It calls its own server, and 127.0.0.1 may lead to the proxy. The gateway's address never does.
address=${WAKEFUL_GATEWAY#http://}
exec "$program" acp --hostname "${address%:*}"
