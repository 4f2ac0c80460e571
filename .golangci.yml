version: "2"

run:
  build-tags:
    - extended

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        # All other imports point toward these three packages.
        interfaces:
          files: ["**/session/*.go", "**/model/*.go", "**/sandbox/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/wakeful/wakeful/model$
        # Code that handles what an agent writes cannot reach stored data or secrets.
        secretless:
          files:
            - "**/harness/**"
            - "**/internal/guest/**"
            - "**/sandbox/**"
            - "**/model/**"
          deny:
            - { pkg: github.com/wakeful/wakeful/internal/store, desc: it reaches stored data }
            - { pkg: github.com/wakeful/wakeful/internal/server, desc: it reaches stored data }
            - { pkg: github.com/wakeful/wakeful/internal/service, desc: it reaches stored data }
            - { pkg: github.com/wakeful/wakeful/internal/egress, desc: it handles secrets }
        # The harness only decides. The driver acts.
        pure:
          files:
            - "**/harness/**"
            - "!$test"
          deny:
            - { pkg: os, desc: deciding does no I/O }
            - { pkg: net$, desc: deciding does no I/O }
            - { pkg: net/http, desc: deciding does no I/O }
            - { pkg: math/rand, desc: deciding uses no randomness }
            - { pkg: crypto/rand, desc: deciding uses no randomness }
            - { pkg: github.com/wakeful/wakeful/internal/wire/ids, desc: the driver assigns ids }
        # The store keeps rows, and has no rule beyond what a transaction must hold.
        store:
          files:
            - "**/internal/store/**"
            - "!$test"
          deny:
            - { pkg: github.com/wakeful/wakeful/harness, desc: the store writes no text for a model }
            - { pkg: github.com/wakeful/wakeful/internal/format/modeltext, desc: the store writes no text for a model }
            - { pkg: github.com/wakeful/wakeful/internal/service, desc: the services use the store }
            - { pkg: github.com/wakeful/wakeful/internal/server, desc: the server uses the store }
            - { pkg: github.com/wakeful/wakeful/internal/brain, desc: the brain uses the store }
            - { pkg: github.com/wakeful/wakeful/internal/hands, desc: the hands use the store }
        # These work the same under every harness. They may use the prompt builder.
        any-harness:
          files:
            - "**/internal/hands/**"
            - "**/internal/server/**"
            - "**/internal/service/**"
            - "!$test"
          deny:
            - { pkg: github.com/wakeful/wakeful/harness$, desc: only the brain knows the harness }
            - { pkg: github.com/wakeful/wakeful/internal/brain$, desc: the brain is reached only through the store }
        # A schedule uses the services without a request.
        service:
          files:
            - "**/internal/service/**"
            - "**/internal/brain/**"
            - "**/internal/hands/**"
            - "!$test"
          deny:
            - { pkg: github.com/wakeful/wakeful/internal/server, desc: nothing below the HTTP layer imports it }
        # A worker runs on another machine, and the loop of a background job is only a loop.
        storeless:
          files:
            - "**/internal/hands/worker/**"
            - "**/internal/hands/mounts/*.go"
            - "**/internal/service/repeat/**"
            - "**/internal/wire/**"
            - "**/internal/format/**"
            - "!$test"
          deny:
            - { pkg: github.com/wakeful/wakeful/internal/store, desc: this package must work without a database }
        # Nearly everything imports the API's shapes, so they import no parser.
        wire:
          files:
            - "**/internal/wire/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/wakeful/wakeful/internal/format, desc: parse in a package that imports wire }
        # An example must be one that another module could write.
        examples:
          files:
            - "**/examples/**"
            - "!$test"
          deny:
            - { pkg: github.com/wakeful/wakeful/internal, desc: other modules cannot import it }
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
