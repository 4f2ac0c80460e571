# A scripted agent (no AI) for the browser example.
#
#   wakeful serve --script examples/scripts/browser.yaml
#   wakeful apply -f examples/browser/agent.yaml
#   wakeful run --agent page-builder --environment browser --model scripted/browser "Build a page with a click counter"
turns:
  - steps:
      - say: I'll write the page, and serve it.
        run: |
          cat >index.html <<'HTML'
          <!doctype html>
          <title>Counter</title>
          <link rel="icon" href="data:,">
          <body style="font: 2rem sans-serif; text-align: center; background: #def">
          <h1>Clicks: <span id="count">0</span></h1>
          <button style="font: inherit" onclick="count.textContent++">Add one</button>
          HTML
          python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &
          for try in {1..100}; do (: </dev/tcp/127.0.0.1/8000) 2>/dev/null && break; sleep 0.1; done
      - say: Now I'll use it as a visitor would.
        call: mcp__browser__browser_navigate
        input: {url: "http://127.0.0.1:8000/"}
      - call: mcp__browser__browser_click
        input: {target: button}
      - call: mcp__browser__browser_click
        input: {target: button}
      - call: mcp__browser__browser_take_screenshot
        input: {type: png}
      - run: cp index.html /mnt/session/outputs/ && cp .playwright-mcp/*.png /mnt/session/outputs/screenshot.png
      - call: mcp__browser__browser_evaluate
        input: {function: "() => document.querySelector('h1').textContent"}
      - say: |
          I clicked twice, and saved index.html and screenshot.png. The browser gives the heading as:
          {{output}}
