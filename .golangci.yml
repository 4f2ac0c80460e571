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
        interfaces:
          files: ["**/session/*.go", "**/model/*.go", "**/sandbox/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/wakeful/wakeful/model$
        secretless:
          files: ["**/harness/**", "**/internal/prompt/**", "**/internal/hand/**", "**/sandbox/**", "**/model/**"]
          deny:
            - pkg: github.com/wakeful/wakeful/internal/store
              desc: the harness, the models and the hands must not reach storage
            - pkg: github.com/wakeful/wakeful/internal/server/api
              desc: the harness, the models and the hands must not reach the API
            - pkg: github.com/wakeful/wakeful/internal/egress/vault
              desc: the harness, the models and the hands must not reach secrets
            - { pkg: github.com/wakeful/wakeful/internal/egress/externaltools, desc: it handles secrets }
            - { pkg: github.com/wakeful/wakeful/internal/egress, desc: it handles secrets }
            - { pkg: github.com/wakeful/wakeful/internal/egress/mcp, desc: it handles secrets }
        pure:
          files: ["**/harness/*.go", "**/internal/prompt/*.go", "!$test"]
          deny:
            - { pkg: os, desc: deciding does no I/O }
            - { pkg: net, desc: deciding does no I/O }
            - { pkg: math/rand, desc: deciding uses no randomness }
            - { pkg: crypto/rand, desc: deciding uses no randomness }
            - { pkg: github.com/wakeful/wakeful/internal/wire/ids, desc: the driver assigns ids }
        examples:
          files: ["**/examples/**", "!$test"]
          deny:
            - pkg: github.com/wakeful/wakeful/internal
              desc: an example must be one that another module could write
        api:
          files: ["**/internal/api/**"]
          deny:
            - pkg: github.com/wakeful/wakeful/internal/brain
              desc: the API and the brain meet only in the store
        brain:
          files: ["**/internal/brain/**"]
          deny:
            - pkg: github.com/wakeful/wakeful/internal/server/api
              desc: the API and the brain meet only in the store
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
