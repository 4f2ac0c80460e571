openapi: 3.1.0

info:
  title: Wakeful's own routes
  version: v1
  license: {name: Apache 2.0, identifier: Apache-2.0}
  description: |
    Wakeful serves the Claude Managed Agents API under `/v1`, which Anthropic's OpenAPI file
    describes. This file describes what Wakeful adds, under `/wakeful/v1`.

    **Roles.** Each operation's `x-role` is the least role that its key needs, in the order
    `read-only`, `member`, `admin` and `operator`. The operator's key is the server's first.
    `harness` means that harness's own key, or an admin's. A worker's key reaches none of these routes.

    **Anthropic's objects.** A schema with `x-anthropic-schema` stands for the schema of that name in
    Anthropic's file, and lists only a few of its fields. `x-added` names the fields that Wakeful adds to it.

    **Requests.** An unknown field or query parameter gets a 400. A JSON body may have 32 MiB and
    64 levels. A null in an optional field counts as leaving the field out.

    **Replies.** Each has a `Request-Id` header. The schemas are exact for the release that serves
    this file. Later releases may add fields and values, so a client should ignore those that it does not know.

servers:
  - url: http://127.0.0.1:7420
    description: Where `wakeful serve` listens by default

security:
  - apiKey: []
  - bearer: []

tags:
  - {name: Log, description: A session's log and what its model saw}
  - {name: Copies, description: "Forks, exports and imports of sessions"}
  - {name: Hands, description: The places where a session's tools run}
  - {name: Files, description: The files in a sandbox}
  - {name: Terminals, description: Shells in a sandbox and their records}
  - {name: Ports, description: Ways to a server inside a sandbox}
  - {name: Harnesses, description: An agent's loop in a process of your own}
  - {name: Overview, description: Lists across a workspace's sessions}
  - {name: Webhooks, description: The deliveries to a webhook endpoint}
  - {name: Keys, description: API keys}
  - {name: Workspaces, description: Tenants and their storage}
  - {name: Server, description: What concerns the whole server}

paths:

  # Log

  /wakeful/v1/sessions/{session_id}/events:
    get:
      operationId: listLogEvents
      tags: [Log]
      summary: List a session's events by position
      description: A harness's key may also read the events of its harness's sessions.
      x-role: read-only
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/After'
        - name: before
          in: query
          description: A position or an event's id, itself excluded.
          schema: {type: string}
        - $ref: '#/components/parameters/ThreadID'
        - name: types[]
          in: query
          description: Only events of these types.
          schema: {type: array, items: {type: string}}
        - name: last
          in: query
          description: Only the newest so many of the events that match.
          schema: {type: integer, minimum: 1, maximum: 1000}
        - $ref: '#/components/parameters/Order'
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}
      responses:
        '200':
          description: A page, which also ends once it reaches 4 MiB.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/LogPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/context:
    get:
      operationId: getModelRequest
      tags: [Log]
      summary: Get the request behind a model call
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - name: event_id
          in: query
          description: The start or end of the call's span, or an event of its reply. The default is the latest call.
          schema: {type: string}
        - $ref: '#/components/parameters/ThreadID'
        - name: format
          in: query
          description: With `provider`, the reply is the body that the model's provider sends.
          schema: {type: string, enum: [neutral, provider], default: neutral}
      responses:
        '200':
          description: The request, with the masks and summaries of that moment.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: '#/components/schemas/ModelRequest'
                  - $ref: '#/components/schemas/ProviderRequest'
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/timeline:
    get:
      operationId: getTimeline
      tags: [Log]
      summary: List when things happened in a session, and its open calls
      x-role: read-only
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/After'
      responses:
        '200':
          description: Up to 1,000 marks, oldest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Timeline'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/egress:
    get:
      operationId: listEgress
      tags: [Log]
      summary: List a session's outbound requests and tunnels
      x-role: read-only
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Order'
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page of the network audit.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/EgressPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wake:
    post:
      operationId: wakeSession
      tags: [Log]
      summary: Have a brain look at a session now
      description: Progress never depends on this request, and it is safe to repeat.
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
      responses:
        '200':
          description: The session's status and last position from before the request.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionWake'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Copies

  /wakeful/v1/sessions/{session_id}/fork:
    post:
      operationId: forkSession
      tags: [Copies]
      summary: Make a new session with this one's history and files
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ForkParams'}
      responses:
        '200':
          description: The fork, which is idle.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CopiedSession'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/CopyConflict'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/export:
    get:
      operationId: exportSession
      tags: [Copies]
      summary: Download a session with its files
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - name: event_id
          in: query
          description: The last event to include. The default is the session's last.
          schema: {type: string}
      responses:
        '200':
          description: The archive, as docs/reference/export-format.md describes it. A failure midway breaks the connection.
          headers:
            Wakeful-Files-Warning:
              description: Why the archive's files are not exactly those of its last event, if they are not.
              schema: {type: string}
          content:
            application/x-tar: {}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/CopyConflict'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/import:
    post:
      operationId: importSession
      tags: [Copies]
      summary: Make a session from an export
      x-role: member
      parameters:
        - name: environment_id
          in: query
          required: true
          schema: {$ref: '#/components/schemas/ID'}
        - name: vault_ids[]
          in: query
          schema: {type: array, maxItems: 50, items: {type: string}}
        - name: model
          in: query
          description: A model's id, to use in place of the archive's.
          schema: {type: string, maxLength: 256}
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        description: The archive, plain or gzipped.
        content:
          application/x-tar: {}
          application/gzip: {}
      responses:
        '200':
          description: The new session, which is idle.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CopiedSession'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Hands

  /wakeful/v1/sessions/{session_id}/hands:
    parameters:
      - $ref: '#/components/parameters/SessionID'
    get:
      operationId: listHands
      tags: [Hands]
      summary: List a session's hands
      x-role: read-only
      responses:
        '200':
          description: All of them, which are at most 32.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/HandPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: attachHand
      tags: [Hands]
      summary: Give a session a new sandbox, or another session's
      x-role: member
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: '#/components/schemas/NewHandParams'
                - $ref: '#/components/schemas/SharedHandParams'
      responses:
        '200':
          description: The hand. A new sandbox starts at its first call.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Hand'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409':
          $ref: '#/components/responses/Conflict'
          description: The session has that name or that sandbox already, or its `main` hand is in use.
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/hands/{hand}:
    delete:
      operationId: detachHand
      tags: [Hands]
      summary: Take a hand from an idle session
      description: A sandbox that the session owns is destroyed with its checkpoints. Its own `main` hand cannot be detached.
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
        - $ref: '#/components/parameters/IdempotencyKey'
      responses:
        '200':
          description: The hand is detached.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DetachedHand'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/hands/{hand}/execute:
    post:
      operationId: execute
      tags: [Hands]
      summary: Run a tool without the model, and wait for its result
      description: |
        The call runs at most once, and goes on if the client leaves. A repeat with the same
        `Idempotency-Key` waits for the same call. A session runs these calls one at a time, and 100 may wait.
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ExecuteParams'}
      responses:
        '200':
          description: The finished call.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Execution'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/executions:
    get:
      operationId: listExecutions
      tags: [Hands]
      summary: List the calls that were run without the model
      x-role: read-only
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/LimitTo100'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, newest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ExecutionPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Files

  /wakeful/v1/sessions/{session_id}/hands/{hand}/files:
    parameters:
      - $ref: '#/components/parameters/SessionID'
      - $ref: '#/components/parameters/Hand'
      - $ref: '#/components/parameters/Path'
    get:
      operationId: listFolder
      tags: [Files]
      summary: List a folder
      x-role: member
      parameters:
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, by name.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxFilePage'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/SandboxUnreachable'}
        default: {$ref: '#/components/responses/Error'}
    put:
      operationId: copyToSandbox
      tags: [Files]
      summary: Copy a file or a folder in
      x-role: member
      parameters:
        - name: name
          in: query
          description: The copy's name, if `path` is a folder. Without it, a folder's contents go into `path`.
          schema: {type: string, maxLength: 255, pattern: '^[^/]*$'}
      requestBody:
        required: true
        description: A tar archive of one file, or of one folder as `tar -C FOLDER -c .` makes it. It may hold 16 GiB.
        content:
          application/x-tar: {}
      responses:
        '200':
          description: What was written.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CopiedFiles'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/SandboxUnreachable'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/hands/{hand}/files/content:
    get:
      operationId: downloadFile
      tags: [Files]
      summary: Download a file
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
        - $ref: '#/components/parameters/Path'
      responses:
        '200':
          description: The file, of at most 16 GiB. A failure midway breaks the connection.
          content:
            application/octet-stream: {}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/SandboxUnreachable'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/hands/{hand}/files/export:
    get:
      operationId: copyFromSandbox
      tags: [Files]
      summary: Download a file or a folder as an archive
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
        - $ref: '#/components/parameters/Path'
      responses:
        '200':
          description: The archive. A failure midway breaks the connection before tar's end marker.
          content:
            application/x-tar: {}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/SandboxUnreachable'}
        default: {$ref: '#/components/responses/Error'}

  # Terminals

  /wakeful/v1/sessions/{session_id}/hands/{hand}/terminal:
    get:
      operationId: openTerminal
      tags: [Terminals]
      summary: Open a terminal, as a WebSocket
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
        - name: term
          in: query
          schema: {type: string, pattern: '^[\w.+-]{1,64}$', default: xterm-256color}
        - name: rows
          in: query
          schema: {type: integer, minimum: 1, maximum: 10000, default: 24}
        - name: columns
          in: query
          schema: {type: integer, minimum: 1, maximum: 10000, default: 80}
        - name: command
          in: query
          description: What to run in place of an interactive shell.
          schema: {type: string, maxLength: 8192}
      responses:
        '101':
          description: |
            Binary messages carry frames: one byte for the kind, the body's length in two bytes,
            big-endian, and the body.

            | Kind | From | Body |
            |---|---|---|
            | `i` | The client | Keys |
            | `r` | The client | `{"rows": 40, "columns": 120}` |
            | `o` | The server | Output. An empty one is a heartbeat |
            | `x` | The server | `{"exit_status": 0}`, or null and a `reason`. It is the last frame |
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/SandboxUnreachable'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/terminals:
    get:
      operationId: listTerminals
      tags: [Terminals]
      summary: List the terminals that were opened in a session
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/LimitTo100'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, newest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TerminalPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/terminals/{terminal_id}/content:
    get:
      operationId: downloadTerminal
      tags: [Terminals]
      summary: Download a terminal's recorded output
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - {name: terminal_id, in: path, required: true, schema: {type: string}}
      responses:
        '200':
          description: The output, with any escape sequences.
          content:
            application/octet-stream: {}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Ports

  /wakeful/v1/sessions/{session_id}/hands/{hand}/previews:
    post:
      operationId: createPreview
      tags: [Ports]
      summary: Make a link to a web server inside a sandbox
      description: A session can have 32 previews. The reply holds a secret, so an `Idempotency-Key` is refused.
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PreviewParams'}
      responses:
        '200':
          description: The preview. No other reply shows its URL.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CreatedPreview'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/previews:
    get:
      operationId: listPreviews
      tags: [Ports]
      summary: List a session's previews
      x-role: read-only
      parameters:
        - $ref: '#/components/parameters/SessionID'
      responses:
        '200':
          description: All those that still work.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/PreviewPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/previews/{preview_id}:
    delete:
      operationId: revokePreview
      tags: [Ports]
      summary: Revoke a preview
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - {name: preview_id, in: path, required: true, schema: {type: string}}
        - $ref: '#/components/parameters/IdempotencyKey'
      responses:
        '200':
          description: The preview is revoked.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DeletedPreview'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/hands/{hand}/ports/{port}:
    get:
      operationId: forwardPort
      tags: [Ports]
      summary: Open one TCP connection inside a sandbox, as a WebSocket
      x-role: member
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/Hand'
        - {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
      responses:
        '101':
          description: |
            Binary messages hold the bytes, and may be empty. The text message `end` is a half-close.
            A close before that is a reset.
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/SandboxUnreachable'}
        default: {$ref: '#/components/responses/Error'}

  # Harnesses

  /wakeful/v1/harnesses/{harness}/claim:
    post:
      operationId: claimWake
      tags: [Harnesses]
      summary: Wait for a wake, and take its lease
      description: |
        A wake is one run of the harness's loop, from new input to its last word. An agent chooses
        the harness with the metadata `{"wakeful.harness": "remote/NAME"}`.
      x-role: harness
      parameters:
        - {name: harness, in: path, required: true, schema: {$ref: '#/components/schemas/HarnessName'}}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ClaimParams'}
      responses:
        '200':
          description: A wake, which is the caller's for as long as it renews the lease.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Wake'}
        '204':
          description: No wake came in time.
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/heartbeat:
    post:
      operationId: renewLease
      tags: [Harnesses]
      summary: Renew a wake's lease
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
      responses:
        '200':
          description: The lease lasts for another `lease_seconds`.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/WakeLease'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/release:
    post:
      operationId: releaseWake
      tags: [Harnesses]
      summary: Give a wake up without ending it
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
      responses:
        '200':
          description: Another process may claim the wake at once.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ReleasedWake'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/effects:
    get:
      operationId: listEffects
      tags: [Harnesses]
      summary: List the effects that this wake has logged
      description: Oldest first. A replay can use the keys to tell that it has gone another way.
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - name: limit
          in: query
          description: The most effects on a page. A page of large ones is shorter, and the last page is empty.
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, oldest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/LoggedEffectPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/memos:
    get:
      operationId: listMemos
      tags: [Harnesses]
      summary: List what the session's earlier wakes left for later ones
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - name: limit
          in: query
          description: How many wakes to look at. A wake that left no memo is not listed, so a page may be empty and yet not the last.
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, oldest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/MemoPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/events:
    post:
      operationId: emitEvents
      tags: [Harnesses]
      summary: Add the agent's messages to the session
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/EffectKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/EmitParams'}
      responses:
        '200':
          description: The events are in the log.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Effect'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/calls:
    post:
      operationId: callTool
      tags: [Harnesses]
      summary: Call one of the wake's tools, under the agent's policy
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/EffectKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CallParams'}
      responses:
        '200':
          description: The result. That of a denied call or an unknown tool has `is_error`.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CallResult'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/model/v1/messages:
    post:
      operationId: callModelWithMessages
      tags: [Harnesses]
      summary: Call the session's model through Anthropic's Messages API
      description: Give Anthropic's SDK the path up to `/model` as its base URL.
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/EffectKey'
        - $ref: '#/components/parameters/Quiet'
      requestBody: {$ref: '#/components/requestBodies/ModelCall'}
      responses:
        '200':
          description: The reply, as a stream if the request asked for one.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Message'}
            text/event-stream:
              schema: {$ref: '#/components/schemas/MessageStreamEvent'}
        '400': {$ref: '#/components/responses/ModelError'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        '424':
          description: The model failed, through no fault of the request. The failure is final.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/MessagesFailure'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/model/v1/chat/completions:
    post:
      operationId: callModelWithChatCompletions
      tags: [Harnesses]
      summary: Call the session's model through OpenAI's Chat Completions API
      description: Give OpenAI's SDK the path up to `/model/v1` as its base URL.
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/EffectKey'
        - $ref: '#/components/parameters/Quiet'
      requestBody: {$ref: '#/components/requestBodies/ModelCall'}
      responses:
        '200':
          description: The reply, as a stream if the request asked for one.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChatCompletion'}
            text/event-stream: {}
        '400': {$ref: '#/components/responses/ModelError'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/model/v1/responses:
    post:
      operationId: callModelWithResponses
      tags: [Harnesses]
      summary: Call the session's model through OpenAI's Responses API
      description: Give OpenAI's SDK the path up to `/model/v1` as its base URL.
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/EffectKey'
        - $ref: '#/components/parameters/Quiet'
      requestBody: {$ref: '#/components/requestBodies/ModelCall'}
      responses:
        '200':
          description: The reply, as a stream if the request asked for one.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ModelResponse'}
            text/event-stream: {}
        '400': {$ref: '#/components/responses/ModelError'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sessions/{session_id}/wakes/{wake_id}/end:
    post:
      operationId: endWake
      tags: [Harnesses]
      summary: End the wake and its turn
      description: A repeat after the wake has ended gets the same reply.
      x-role: harness
      parameters:
        - $ref: '#/components/parameters/SessionID'
        - $ref: '#/components/parameters/WakeID'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/EffectKey'
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/EndParams'}
      responses:
        '200':
          description: The wake has ended.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Effect'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/WakeError'}
        default: {$ref: '#/components/responses/Error'}

  # Overview

  /wakeful/v1/waiting:
    get:
      operationId: listWaitingSessions
      tags: [Overview]
      summary: List the sessions with a call that awaits confirmation
      x-role: read-only
      parameters:
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, newest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionPage'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/own_sessions:
    get:
      operationId: listOwnSessions
      tags: [Overview]
      summary: List the sessions that this key started
      x-role: read-only
      parameters:
        - name: Wakeful-Client
          in: header
          description: Tells apart the clients that share a key. Sessions that were started with another value are left out.
          schema: {type: string}
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, newest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionPage'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/sandboxes:
    get:
      operationId: listSandboxes
      tags: [Overview]
      summary: List the workspace's live sandboxes
      x-role: read-only
      responses:
        '200':
          description: All of them.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxPage'}
        default: {$ref: '#/components/responses/Error'}

  # Webhooks

  /wakeful/v1/webhooks/{endpoint_id}/deliveries:
    get:
      operationId: listDeliveries
      tags: [Webhooks]
      summary: List an endpoint's deliveries
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/EndpointID'
        - name: state
          in: query
          schema: {$ref: '#/components/schemas/DeliveryState'}
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, newest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DeliveryPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/webhooks/{endpoint_id}/deliveries/{delivery_id}/resend:
    post:
      operationId: resendDelivery
      tags: [Webhooks]
      summary: Queue a delivery again
      description: It keeps its id, and gets a new day of attempts. The endpoint must be enabled.
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/EndpointID'
        - {name: delivery_id, in: path, required: true, schema: {type: string}}
        - $ref: '#/components/parameters/IdempotencyKey'
      responses:
        '200':
          description: The delivery.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Delivery'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Keys

  /wakeful/v1/keys:
    get:
      operationId: listKeys
      tags: [Keys]
      summary: List keys, including revoked ones
      x-role: admin
      parameters:
        - name: workspace
          in: query
          description: The default is the key's own workspace or, for the operator, all of them.
          schema: {type: string}
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, newest first.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/KeyPage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: createKey
      tags: [Keys]
      summary: Create a key, and its workspace if that is new
      description: A workspace can have 1,000 active keys. The reply holds a secret, so an `Idempotency-Key` is refused.
      x-role: admin
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/KeyParams'}
      responses:
        '200':
          description: The key. No other reply shows its secret.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CreatedKey'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/keys/{key_id}:
    get:
      operationId: getKey
      tags: [Keys]
      summary: Get a key
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/KeyID'
      responses:
        '200':
          description: The key.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Key'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/keys/{key_id}/revoke:
    post:
      operationId: revokeKey
      tags: [Keys]
      summary: Revoke a key, and end its open requests
      description: It is safe to repeat, and an `Idempotency-Key` is refused. The operator's key cannot be revoked.
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/KeyID'
      responses:
        '200':
          description: The revoked key.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Key'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Workspaces

  /wakeful/v1/storage:
    get:
      operationId: getStorage
      tags: [Workspaces]
      summary: Get what this key's workspace stores, and its quota
      x-role: read-only
      responses:
        '200':
          description: The usage and the quota.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Storage'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/workspaces:
    get:
      operationId: listWorkspaces
      tags: [Workspaces]
      summary: List the workspaces
      x-role: operator
      parameters:
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Page'
      responses:
        '200':
          description: A page, by name.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/WorkspacePage'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/workspaces/{workspace}/storage:
    post:
      operationId: setQuota
      tags: [Workspaces]
      summary: Set a workspace's storage quota
      description: It is safe to repeat, and an `Idempotency-Key` is refused.
      x-role: operator
      parameters:
        - {name: workspace, in: path, required: true, schema: {$ref: '#/components/schemas/WorkspaceName'}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/QuotaParams'}
      responses:
        '200':
          description: The usage and the new quota.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Storage'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  # Server

  /wakeful/v1/skills:
    post:
      operationId: installSkill
      tags: [Server]
      summary: Install a skill for all workspaces, or a new version of one
      description: Agents use it as a skill of the type `anthropic`, with its name as its id.
      x-role: operator
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema: {$ref: '#/components/schemas/SkillParams'}
      responses:
        '200':
          description: The skill.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Skill'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/skills/{name}:
    delete:
      operationId: removeSkill
      tags: [Server]
      summary: Remove an installed skill
      x-role: operator
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - $ref: '#/components/parameters/IdempotencyKey'
      responses:
        '200':
          description: The skill is removed.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DeletedSkill'}
        '404': {$ref: '#/components/responses/NotFound'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/resume:
    post:
      operationId: resumeCopy
      tags: [Server]
      summary: Release the work that a copied database has on hold
      description: An `Idempotency-Key` is refused.
      x-role: operator
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ResumeParams'}
      responses:
        '200':
          description: How much was held, in all workspaces.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Resumed'}
        default: {$ref: '#/components/responses/Error'}

  /wakeful/v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      tags: [Server]
      summary: Get this file
      x-role: read-only
      responses:
        '200':
          description: The file of the server's own release.
          content:
            application/yaml: {}
        default: {$ref: '#/components/responses/Error'}

components:

  securitySchemes:
    apiKey: {type: apiKey, in: header, name: x-api-key}
    bearer: {type: http, scheme: bearer}

  parameters:
    SessionID: {name: session_id, in: path, required: true, schema: {type: string}}
    WakeID: {name: wake_id, in: path, required: true, schema: {type: string}}
    KeyID: {name: key_id, in: path, required: true, schema: {type: string}}
    EndpointID: {name: endpoint_id, in: path, required: true, schema: {type: string}}
    Hand: {name: hand, in: path, required: true, schema: {$ref: '#/components/schemas/HandName'}}

    Limit:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 1000, default: 20}
    LimitTo100:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 100, default: 20}
    Page:
      name: page
      in: query
      description: The `next_page` of an earlier reply.
      schema: {type: string}
    Order:
      name: order
      in: query
      schema: {type: string, enum: [asc, desc], default: asc}
    After:
      name: after
      in: query
      description: A position or an event's id, itself excluded.
      schema: {type: string}
    ThreadID:
      name: thread_id
      in: query
      description: A thread of the session, or `grader` for the graders of its outcomes.
      schema: {type: string}
    Path:
      name: path
      in: query
      description: A path in the sandbox, absolute or from its working directory.
      schema: {type: string, maxLength: 4096, default: .}

    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        A repeat of the request with this key within 24 hours gets the first reply, with the header
        `Idempotent-Replayed: true`. A different request with the same key gets a 400.
      schema: {type: string, pattern: '^[ -~]{1,255}$'}
    Lease:
      name: Wakeful-Lease
      in: header
      required: true
      description: The `lease` of the claim.
      schema: {type: string}
    EffectKey:
      name: Wakeful-Effect-Key
      in: header
      required: true
      description: |
        Names the effect within its wake. The request waits until the effect is done. If the connection
        breaks, or the reply is a 429 or a 5xx, send it again with the same key. The same key with the
        same body gets the logged result, under a later lease too.

        A wake can have 100,000 effects, of which 64 may wait at once, with about 16 MiB between them.
        A call, some events or a memo may have 8 MiB.
      schema: {type: string, pattern: '^[ -~]{1,200}$'}
    Quiet:
      name: Wakeful-Quiet
      in: header
      description: Keeps the reply's text and thinking out of the session's events.
      schema: {type: boolean, default: false}

  requestBodies:
    ModelCall:
      required: true
      description: A request of that API. The session's model answers, whichever model the request names.
      content:
        application/json:
          schema: {type: object}

  responses:
    Error:
      description: |
        | Status | `error.type` | Cause |
        |---|---|---|
        | 400 | `invalid_request_error` | The request is not valid, does not suit the object's state, or is over the storage quota |
        | 401 | `authentication_error` | The key is missing, unknown or revoked |
        | 403 | `permission_error` | The key's role does not allow the request |
        | 409 | `invalid_request_error` | Something changed during the request |
        | 413 | `invalid_request_error` | The body is too large |
        | 421 | `invalid_request_error` | This node runs only brains |
        | 429 | `rate_limit_error` | The key's rate limit, or a limit on work at once, is reached |
        | 500 | `api_error` | The server failed. Its log has the cause under the request's id |
        | 503 | `overloaded_error` | Storage is unavailable or full, or the server is shutting down |
      headers:
        Retry-After:
          description: The seconds to wait, with some 429s and 503s.
          schema: {type: integer}
        X-Should-Retry:
          description: Whether an SDK should repeat the request by itself.
          schema: {type: boolean}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    NotFound:
      description: Something that the request names does not exist, or belongs to another workspace.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    Conflict:
      description: The request conflicts with the object's state.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    CopyConflict:
      description: Saving the session's files took over 2 minutes, or the session changed while it was copied. Try again.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    SandboxUnreachable:
      description: The sandbox could not be reached, or its connection ended.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    WakeError:
      description: The caller must drop the wake.
      headers:
        Wakeful-Wake-Error:
          required: true
          description: |
            | Value | Cause |
            |---|---|
            | `lease_lost` | The lease has expired, or another process has the wake |
            | `wake_paused` | The session waits for a confirmation, a custom tool's result or its budget. The same wake is offered again afterwards |
            | `wake_over` | The wake has ended, for instance by an interrupt |
            | `key_reused` | The effect's key was used for something else, so the loop is not deterministic |
          schema: {type: string, enum: [lease_lost, wake_paused, wake_over, key_reused]}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    ModelError:
      description: |
        The request is not valid, or the model failed. A failure has the form of the API that
        was called, and is final, because the server has retried already. A streamed Responses request
        that exceeds the context window gets its failure as a stream, with the status 200.
      content:
        application/json:
          schema:
            anyOf:
              - $ref: '#/components/schemas/Error'
              - $ref: '#/components/schemas/MessagesFailure'
              - $ref: '#/components/schemas/OpenAIFailure'

  schemas:

    # Common

    Error:
      type: object
      additionalProperties: false
      required: [type, error, request_id]
      properties:
        type: {const: error}
        error:
          type: object
          additionalProperties: false
          required: [type, message]
          properties:
            type:
              type: string
              enum: [invalid_request_error, authentication_error, permission_error, not_found_error, rate_limit_error, api_error, overloaded_error]
            message: {type: string}
        request_id: {type: string}

    ID: {type: string, minLength: 1, maxLength: 128}
    Time: {type: string, format: date-time}
    TimeOrNull: {type: [string, 'null'], format: date-time}
    Count: {type: integer, format: int64, minimum: 0}
    Position:
      description: A place in a session's log. Private entries have places too, so those of events have gaps.
      type: integer
      format: int64
      minimum: 1
    NextPage:
      description: The `page` that goes on from here, or null at the end.
      type: [string, 'null']
    HandName: {type: string, pattern: '^[a-z0-9][a-z0-9_-]{0,31}$'}
    HarnessName: {type: string, pattern: '^[a-z0-9_-]{1,64}$'}
    WorkspaceName: {type: string, pattern: '^[a-z0-9][a-z0-9_-]{0,63}$'}

    # Objects of Anthropic's API

    Session:
      description: A session, as `GET /v1/sessions/{id}` returns it.
      x-anthropic-schema: BetaManagedAgentsSession
      type: object
      required: [id]
      properties:
        id: {type: string}

    CopiedSession:
      description: A session, as `GET /v1/sessions/{id}` returns it, with one more field.
      x-anthropic-schema: BetaManagedAgentsSession
      x-added: [files_warning]
      type: object
      required: [id]
      properties:
        id: {type: string}
        files_warning:
          description: Why the copy's files are not exactly those of its last event, if they are not.
          type: string

    LogEvent:
      description: An event, as `GET /v1/sessions/{id}/events` lists it, with its position.
      x-anthropic-schema: BetaManagedAgentsSessionEvent
      x-added: [position]
      type: object
      required: [position, type, id]
      properties:
        position: {$ref: '#/components/schemas/Position'}
        type: {type: string}
        id: {type: string}

    SessionAgent:
      description: The `agent` of a session.
      x-anthropic-schema: BetaManagedAgentsSessionAgent
      type: object

    ModelChoice:
      description: A model's id, or an object with its settings, as in an agent's `model`.
      x-anthropic-schema: BetaManagedAgentsModelParams
      type: [string, object]

    ModelUsage:
      description: Token counts, as in a `span.model_request_end` event.
      x-anthropic-schema: BetaManagedAgentsSpanModelUsage
      type: object

    ResultBlock:
      description: A content block, as in an `agent.tool_result` event.
      x-anthropic-schema: BetaManagedAgentsToolResultContentBlock
      type: object

    MessageBlock:
      description: A content block, as in a request to the Messages API.
      x-anthropic-schema: InputContentBlock
      type: object

    Message:
      description: A reply of the Messages API.
      x-anthropic-schema: Message
      type: object

    MessageStreamEvent:
      description: The data of one event in a stream of the Messages API.
      x-anthropic-schema: MessageStreamEvent
      type: object

    Skill:
      description: A skill, as `GET /v1/skills/{id}` returns it.
      x-anthropic-schema: Skill
      type: object

    DeletedSkill:
      description: The same reply as that of `DELETE /v1/skills/{id}`.
      x-anthropic-schema: DeletedSkill
      type: object

    WebhookEvent:
      description: The body that a webhook's endpoint gets.
      x-anthropic-schema: BetaWebhookEvent
      type: object

    # Objects of OpenAI's API

    ChatCompletion:
      description: A reply of the Chat Completions API.
      type: object
      required: [object]
      properties:
        object: {const: chat.completion}

    ModelResponse:
      description: A reply of the Responses API.
      type: object
      required: [object]
      properties:
        object: {const: response}

    # Log

    LogPage:
      type: object
      additionalProperties: false
      required: [data, has_more]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/LogEvent'}}
        has_more:
          description: If true, pass the page's last position as `after`, or as `before` with `order=desc`.
          type: boolean

    ModelRequest:
      type: object
      additionalProperties: false
      required: [type, model_request_start_id, position, model, system, tools, messages]
      properties:
        type: {const: model_request}
        model_request_start_id: {type: string}
        position: {$ref: '#/components/schemas/Position'}
        model: {type: string}
        effort: {type: string}
        inference_geo: {type: string}
        speed: {const: fast}
        system: {type: string}
        tools: {type: array, items: {$ref: '#/components/schemas/Tool'}}
        messages: {type: array, items: {$ref: '#/components/schemas/ModelMessage'}}

    ModelMessage:
      type: object
      additionalProperties: false
      required: [role, content]
      properties:
        role: {type: string, enum: [user, assistant, system]}
        content:
          type: array
          items:
            anyOf:
              - $ref: '#/components/schemas/MessageBlock'
              - $ref: '#/components/schemas/ThinkingBlock'

    ThinkingBlock:
      description: The thinking of a model other than Claude, which may have no signature.
      type: object
      additionalProperties: false
      required: [type, thinking]
      properties:
        type: {const: thinking}
        thinking: {type: string}
        signature: {type: string}
        unbound:
          description: The block stays valid when what precedes it changes.
          type: boolean

    Tool:
      type: object
      additionalProperties: false
      required: [name, description, input_schema]
      properties:
        name: {type: string}
        description: {type: string}
        input_schema: {type: object}
        eager_input_streaming: {type: boolean}

    ProviderRequest:
      description: A request in the form of the model's own service.
      type: object
      properties:
        model_request_start_id: {not: {}}

    Timeline:
      type: object
      additionalProperties: false
      required: [data, has_more, waiting]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Mark'}}
        has_more:
          description: If true, pass the last mark's position as `after`.
          type: boolean
        waiting: {type: array, items: {$ref: '#/components/schemas/OpenCall'}}

    Mark:
      description: When something happened, with none of its content.
      type: object
      additionalProperties: false
      required: [position, type, at]
      properties:
        position: {$ref: '#/components/schemas/Position'}
        type:
          description: An event's type, or that of a private entry such as `sandbox.started`.
          type: string
        at: {$ref: '#/components/schemas/Time'}
        event_id:
          description: A private entry has none.
          type: string
        thread_id: {type: string}
        stop_reason:
          description: Why a session or a thread went idle.
          type: string
        model_usage: {$ref: '#/components/schemas/ModelUsage'}
        cost_nanodollars: {$ref: '#/components/schemas/Count'}

    OpenCall:
      type: object
      additionalProperties: false
      required: [event_id, for]
      properties:
        event_id: {type: string}
        thread_id: {type: string}
        for: {type: string, enum: [confirmation, result, worker]}

    EgressRecord:
      description: It is written before the request is sent, so it does not say whether the host answered.
      type: object
      additionalProperties: false
      required: [type, seq, session_id, created_at, purpose, method, host, port, path, decision, credential_ids]
      properties:
        type: {const: egress}
        seq:
          description: Counted in each session, without gaps.
          type: integer
          format: int64
          minimum: 1
        session_id: {type: string}
        created_at: {$ref: '#/components/schemas/Time'}
        purpose: {type: string, enum: [sandbox, mcp, web_fetch, web_search]}
        method: {type: string}
        host: {type: string}
        port: {type: integer}
        path:
          description: Without the query.
          type: string
        decision: {type: string, enum: [allowed, refused]}
        reason:
          description: Why it was refused.
          type: string
        credential_ids: {type: array, items: {type: string}}

    EgressPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/EgressRecord'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    SessionWake:
      type: object
      additionalProperties: false
      required: [type, id, status, position]
      properties:
        type: {const: session_wake}
        id:
          description: The session's.
          type: string
        status: {type: string, enum: [idle, running, rescheduling, terminated]}
        position: {$ref: '#/components/schemas/Count'}

    # Copies

    ForkParams:
      type: object
      additionalProperties: false
      properties:
        event_id:
          $ref: '#/components/schemas/ID'
          description: The last event to copy. The default is the session's last.
        model: {$ref: '#/components/schemas/ModelChoice'}
        environment_id:
          $ref: '#/components/schemas/ID'
          description: It is needed if the parent's environment is archived or deleted.

    # Hands

    Hand:
      type: object
      additionalProperties: false
      required: [type, name, session_id, environment_id, from_session_id, status]
      properties:
        type: {const: hand}
        name: {$ref: '#/components/schemas/HandName'}
        session_id: {type: string}
        environment_id: {type: string}
        from_session_id:
          description: The session that owns the sandbox, if that is another.
          type: [string, 'null']
        status: {type: string, enum: [running, stopped, self_hosted]}

    HandPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Hand'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    NewHandParams:
      type: object
      additionalProperties: false
      required: [name, environment_id]
      properties:
        name: {$ref: '#/components/schemas/HandName'}
        environment_id: {$ref: '#/components/schemas/ID'}

    SharedHandParams:
      type: object
      additionalProperties: false
      required: [name, from_session_id]
      properties:
        name: {$ref: '#/components/schemas/HandName'}
        from_session_id: {$ref: '#/components/schemas/ID'}
        from_hand:
          $ref: '#/components/schemas/HandName'
          description: The hand's name in that session. The default is `name`.

    DetachedHand:
      type: object
      additionalProperties: false
      required: [type, name]
      properties:
        type: {const: hand_detached}
        name: {$ref: '#/components/schemas/HandName'}

    ExecuteParams:
      type: object
      additionalProperties: false
      required: [name, input]
      properties:
        name:
          description: The tool's.
          type: string
          minLength: 1
          maxLength: 128
        input: {type: object}
      examples:
        - {name: bash, input: {command: df -h}}

    Execution:
      type: object
      additionalProperties: false
      required: [type, id, hand, name, input, created_at, finished_at, content, is_error]
      properties:
        type: {const: execution}
        id: {type: string}
        hand: {$ref: '#/components/schemas/HandName'}
        name: {type: string}
        input: {type: object}
        key_id:
          description: The key that asked for the call.
          type: string
        created_at: {$ref: '#/components/schemas/Time'}
        finished_at: {$ref: '#/components/schemas/TimeOrNull'}
        content:
          description: Null until the call has finished.
          type: [array, 'null']
          items: {$ref: '#/components/schemas/ResultBlock'}
        is_error: {type: boolean}

    ExecutionPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Execution'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    # Files

    SandboxFile:
      type: object
      additionalProperties: false
      required: [type, name, size_bytes, mode, modified_at]
      properties:
        type: {type: string, enum: [file, directory, symlink, other]}
        name:
          description: Bytes that are not UTF-8 are replaced.
          type: string
        size_bytes: {$ref: '#/components/schemas/Count'}
        mode: {type: string, pattern: '^0[0-7]{3}$'}
        modified_at: {$ref: '#/components/schemas/Time'}
        target:
          description: Where a symlink leads.
          type: string

    SandboxFilePage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/SandboxFile'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    CopiedFiles:
      type: object
      additionalProperties: false
      required: [type, files, bytes]
      properties:
        type: {const: files_copied}
        files: {$ref: '#/components/schemas/Count'}
        bytes: {$ref: '#/components/schemas/Count'}

    # Terminals

    Terminal:
      type: object
      additionalProperties: false
      required: [type, id, hand, key_id, created_at, closed_at, exit_status, shown_bytes, omitted_bytes]
      properties:
        type: {const: terminal}
        id: {type: string}
        hand: {$ref: '#/components/schemas/HandName'}
        key_id:
          description: The key that opened the terminal.
          type: string
        command: {type: string}
        created_at: {$ref: '#/components/schemas/Time'}
        closed_at: {$ref: '#/components/schemas/TimeOrNull'}
        exit_status: {type: [integer, 'null'], minimum: 0, maximum: 255}
        reason:
          description: Why the terminal ended without an exit status.
          type: string
        shown_bytes: {$ref: '#/components/schemas/Count'}
        omitted_bytes:
          $ref: '#/components/schemas/Count'
          description: The part of `shown_bytes` that was not recorded.

    TerminalPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Terminal'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    # Ports

    PreviewFields:
      type: object
      required: [type, id, session_id, hand, port, key_id, created_at, expires_at]
      properties:
        type: {const: preview}
        id: {type: string}
        session_id: {type: string}
        hand: {$ref: '#/components/schemas/HandName'}
        port: {type: integer, minimum: 1, maximum: 65535}
        key_id:
          description: The key that made the preview. Revoking that key revokes the preview.
          type: string
        created_at: {$ref: '#/components/schemas/Time'}
        expires_at: {$ref: '#/components/schemas/Time'}

    Preview:
      allOf:
        - $ref: '#/components/schemas/PreviewFields'
      unevaluatedProperties: false

    CreatedPreview:
      allOf:
        - $ref: '#/components/schemas/PreviewFields'
        - type: object
          required: [url]
          properties:
            url:
              description: It holds a token, so anyone who has it can visit.
              type: string
              format: uri
      unevaluatedProperties: false

    PreviewPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Preview'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    PreviewParams:
      type: object
      additionalProperties: false
      required: [port]
      properties:
        port: {type: integer, minimum: 1, maximum: 65535}
        expires_in_seconds: {type: integer, minimum: 1, maximum: 604800, default: 28800}

    DeletedPreview:
      type: object
      additionalProperties: false
      required: [type, id]
      properties:
        type: {const: preview_deleted}
        id: {type: string}

    # Harnesses

    ClaimParams:
      type: object
      additionalProperties: false
      properties:
        wait_seconds: {type: integer, minimum: 0, maximum: 60, default: 30}
        lease_seconds: {type: integer, minimum: 1, maximum: 300, default: 15}

    Wake:
      description: Its `system`, `tools` and `input` are the same at every attempt.
      type: object
      additionalProperties: false
      required: [type, id, session_id, lease, lease_seconds, attempt, agent, model, system, tools, input]
      properties:
        type: {const: wake}
        id: {type: string}
        session_id: {type: string}
        lease:
          description: Opaque text, for the header `Wakeful-Lease`.
          type: string
        lease_seconds: {type: integer, minimum: 1, maximum: 300}
        attempt:
          description: How often this wake has been claimed.
          type: integer
          minimum: 1
        agent: {$ref: '#/components/schemas/SessionAgent'}
        model: {type: string}
        system: {type: string}
        tools: {type: array, items: {$ref: '#/components/schemas/Tool'}}
        input:
          description: All that has come since the last wake that finished.
          type: array
          items: {$ref: '#/components/schemas/MessageBlock'}

    WakeLease:
      type: object
      additionalProperties: false
      required: [type, lease_seconds]
      properties:
        type: {const: wake_lease}
        lease_seconds: {type: integer, minimum: 1, maximum: 300}

    ReleasedWake:
      type: object
      additionalProperties: false
      required: [type]
      properties:
        type: {const: wake_released}

    LoggedEffect:
      type: object
      additionalProperties: false
      required: [id, key]
      properties:
        id: {type: string}
        key:
          description: The `Wakeful-Effect-Key` that it was asked for under.
          type: string

    LoggedEffectPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/LoggedEffect'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    Memo:
      type: object
      additionalProperties: false
      required: [wake_id, memo]
      properties:
        wake_id: {type: string}
        memo:
          description: The JSON value that the wake ended with.

    MemoPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Memo'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    EmitParams:
      type: object
      additionalProperties: false
      required: [events]
      properties:
        events:
          type: array
          minItems: 1
          maxItems: 100
          items:
            oneOf:
              - $ref: '#/components/schemas/AgentMessageParams'
              - $ref: '#/components/schemas/AgentThinkingParams'

    AgentMessageParams:
      type: object
      additionalProperties: false
      required: [type, content]
      properties:
        type: {const: agent.message}
        content:
          type: array
          minItems: 1
          maxItems: 100
          items:
            type: object
            additionalProperties: false
            required: [type, text]
            properties:
              type: {const: text}
              text: {type: string, minLength: 1}

    AgentThinkingParams:
      type: object
      additionalProperties: false
      required: [type]
      properties:
        type: {const: agent.thinking}

    CallParams:
      type: object
      additionalProperties: false
      required: [name, input]
      properties:
        name:
          description: That of one of the wake's `tools`.
          type: string
          minLength: 1
          maxLength: 256
        input: {type: object}

    EndParams:
      type: object
      additionalProperties: false
      properties:
        error:
          description: If given, the turn ends with this error.
          type: string
          minLength: 1
          maxLength: 10000
        memo:
          description: Any JSON value, for later wakes to read.

    Effect:
      type: object
      additionalProperties: false
      required: [type, id]
      properties:
        type: {const: effect}
        id: {type: string}

    CallResult:
      type: object
      additionalProperties: false
      required: [type, id, content, is_error]
      properties:
        type: {const: call_result}
        id:
          description: That of the result's event.
          type: string
        content: {type: array, items: {$ref: '#/components/schemas/MessageBlock'}}
        is_error: {type: boolean}

    MessagesFailure:
      type: object
      additionalProperties: false
      required: [type, error, request_id]
      properties:
        type: {const: error}
        error:
          type: object
          additionalProperties: false
          required: [type, message]
          properties:
            type: {const: invalid_request_error}
            message: {type: string}
        request_id: {type: 'null'}

    OpenAIFailure:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error:
          type: object
          additionalProperties: false
          required: [type, message, param, code]
          properties:
            type: {const: invalid_request_error}
            message: {type: string}
            param: {type: 'null'}
            code:
              description: Set for failures that a client can act on, such as `context_length_exceeded`.
              type: [string, 'null']

    # Overview

    SessionPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Session'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    Sandbox:
      type: object
      additionalProperties: false
      required: [id, session_id, environment_id]
      properties:
        id: {type: string}
        session_id:
          description: The session that owns the sandbox.
          type: string
        environment_id: {type: string}
        provider:
          description: Left out for the server's default.
          type: string
        image:
          description: Left out for the provider's default.
          type: string

    SandboxPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Sandbox'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    # Webhooks

    DeliveryState: {type: string, enum: [pending, delivered, failed]}

    Delivery:
      type: object
      additionalProperties: false
      required: [type, id, webhook_endpoint_id, state, attempts, last_result, next_attempt_at, event]
      properties:
        type: {const: webhook_delivery}
        id:
          description: The same as the event's.
          type: string
        webhook_endpoint_id: {type: string}
        state: {$ref: '#/components/schemas/DeliveryState'}
        attempts: {$ref: '#/components/schemas/Count'}
        last_result:
          description: How the last attempt went. Response bodies are not kept.
          type: string
        next_attempt_at: {$ref: '#/components/schemas/TimeOrNull'}
        event: {$ref: '#/components/schemas/WebhookEvent'}

    DeliveryPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Delivery'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    # Keys

    Role: {type: string, enum: [admin, member, read-only, worker, harness]}

    KeyFields:
      type: object
      required: [type, id, name, workspace, role, operator, hint, rate_limit, created_at, revoked_at]
      properties:
        type: {const: api_key}
        id: {type: string}
        name: {type: string}
        workspace: {$ref: '#/components/schemas/WorkspaceName'}
        role: {$ref: '#/components/schemas/Role'}
        environment_id:
          description: The environment that a worker's key serves.
          type: string
        harness:
          $ref: '#/components/schemas/HarnessName'
          description: The harness that a harness's key serves.
        operator: {type: boolean}
        hint:
          description: The secret's last four characters. It is empty for the operator's key.
          type: string
        rate_limit:
          description: Requests a minute, or null for the server's limit.
          type: [integer, 'null']
        created_at: {$ref: '#/components/schemas/Time'}
        revoked_at: {$ref: '#/components/schemas/TimeOrNull'}

    Key:
      allOf:
        - $ref: '#/components/schemas/KeyFields'
      unevaluatedProperties: false

    CreatedKey:
      allOf:
        - $ref: '#/components/schemas/KeyFields'
        - type: object
          required: [secret, workspace_created]
          properties:
            secret: {type: string}
            workspace_created: {type: boolean}
      unevaluatedProperties: false

    KeyPage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Key'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    KeyParams:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, maxLength: 100}
        workspace:
          $ref: '#/components/schemas/WorkspaceName'
          description: The default is the caller's. Only the operator may name another.
        role:
          $ref: '#/components/schemas/Role'
          description: The default is `worker` with an `environment_id`, `harness` with a `harness`, and otherwise `member`.
        environment_id:
          $ref: '#/components/schemas/ID'
          description: A self-hosted environment. It goes with the role `worker`, and only with that.
        harness:
          $ref: '#/components/schemas/HarnessName'
          description: It goes with the role `harness`, and only with that.
        rate_limit:
          description: Requests a minute. The default is the caller's own limit, and only the operator may give more.
          type: integer
          minimum: 1
          maximum: 1000000

    # Workspaces

    Storage:
      type: object
      additionalProperties: false
      required: [type, workspace, used_bytes, quota_bytes, default_quota]
      properties:
        type: {const: storage}
        workspace: {$ref: '#/components/schemas/WorkspaceName'}
        used_bytes: {$ref: '#/components/schemas/Count'}
        quota_bytes: {$ref: '#/components/schemas/Count'}
        default_quota:
          description: The workspace has no quota of its own.
          type: boolean

    Workspace:
      type: object
      additionalProperties: false
      required: [type, id, created_at, storage]
      properties:
        type: {const: workspace}
        id: {$ref: '#/components/schemas/WorkspaceName'}
        created_at: {$ref: '#/components/schemas/Time'}
        storage: {$ref: '#/components/schemas/Storage'}

    WorkspacePage:
      type: object
      additionalProperties: false
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Workspace'}}
        next_page: {$ref: '#/components/schemas/NextPage'}

    QuotaParams:
      type: object
      additionalProperties: false
      required: [quota_bytes]
      properties:
        quota_bytes:
          description: At least 1 MiB, or null for the server's default.
          type: [integer, 'null']
          format: int64
          minimum: 1048576

    # Server

    SkillParams:
      type: object
      additionalProperties: false
      required: [files]
      properties:
        files:
          description: One zip, or each file with its path as its file name. A skill can have 2,000 files and 100 MiB.
          type: array
          items: {type: string, contentMediaType: application/octet-stream}

    ResumeParams:
      type: object
      additionalProperties: false
      properties:
        take_over_blobs:
          description: Lets this database delete the bucket's objects that it inherited. Use it only if the original is gone for good.
          type: boolean
          default: false

    Resumed:
      type: object
      additionalProperties: false
      required: [type, deployments, webhooks, sessions, dreams]
      properties:
        type: {const: resumed}
        deployments: {$ref: '#/components/schemas/Count'}
        webhooks: {$ref: '#/components/schemas/Count'}
        sessions: {$ref: '#/components/schemas/Count'}
        dreams: {$ref: '#/components/schemas/Count'}
