# An agent that builds web pages and checks them in a real browser. Playwright's MCP server
# and Chromium both run inside the sandbox, which needs node, npm, python3 and chromium.
#
#   wakeful apply -f examples/browser/agent.yaml
#   wakeful run --agent page-builder --environment browser "Build a page with a click counter"
type: environment
name: browser
config:
  type: cloud
  networking: {type: limited, allow_package_managers: true}
  packages:
    npm: ["@playwright/mcp@0.0.83"]
---
type: agent
name: page-builder
model: claude-sonnet-5-6
system: >-
  You build web pages. Serve each page on localhost, use it in the browser as a visitor
  would, and look at a screenshot before you call it done. Copy the page and the last
  screenshot, from .playwright-mcp/, to /mnt/session/outputs.
mcp_servers:
  - name: browser
    # Chromium cannot make its own sandbox inside Wakeful's.
    command: playwright-mcp --headless --isolated --no-sandbox --executable-path "$(command -v chromium)"
tools:
  - type: agent_toolset_20260401
  - type: mcp_toolset
    mcp_server_name: browser
    default_config:
      permission_policy: {type: always_allow}
