version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Imports run one way, as the table in docs/architecture.md shows. Each rule lists all
    # that a folder may import from this module. Tests may import anything.
    depguard:
      rules:
        structs:
          list-mode: strict
          files: ['!$test', '${base-path}/structs/*.go']
          allow:
            - $gostd
            - github.com/volclaim/volclaim/internal/private
            - github.com/volclaim/volclaim/internal/wording
        spec:
          list-mode: lax
          files: ['!$test', '${base-path}/structs/spec/**']
          deny: &module
            - pkg: github.com/volclaim/volclaim
              desc: see the table of imports in docs/architecture.md
          allow:
            - github.com/volclaim/volclaim/structs
        internal:
          list-mode: lax
          files: ['!$test', '${base-path}/internal/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/internal
        state:
          list-mode: lax
          files: ['!$test', '${base-path}/state/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/internal/change
            - github.com/volclaim/volclaim/internal/level
            - github.com/volclaim/volclaim/internal/limits
            - github.com/volclaim/volclaim/internal/cursor
            - github.com/volclaim/volclaim/internal/private
        scheduler:
          list-mode: lax
          files: ['!$test', '${base-path}/scheduler/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/scheduler
            - github.com/volclaim/volclaim/internal/limits
            - github.com/volclaim/volclaim/internal/placed
            - github.com/volclaim/volclaim/internal/retry
            - github.com/volclaim/volclaim/internal/cursor
            - github.com/volclaim/volclaim/internal/private
            - github.com/volclaim/volclaim/internal/wording
        query:
          list-mode: lax
          files: ['!$test', '${base-path}/query/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/scheduler
            - github.com/volclaim/volclaim/internal/cursor
            - github.com/volclaim/volclaim/internal/placed
            - github.com/volclaim/volclaim/internal/private
            - github.com/volclaim/volclaim/internal/wording
        raftfsm:
          list-mode: lax
          files: ['!$test', '${base-path}/raftfsm/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/raftfsm
            - github.com/volclaim/volclaim/internal/boltcheck
            - github.com/volclaim/volclaim/internal/durable
            - github.com/volclaim/volclaim/internal/retry
            - github.com/volclaim/volclaim/internal/voter
            - github.com/volclaim/volclaim/internal/wire
            - github.com/volclaim/volclaim/internal/level
            - github.com/volclaim/volclaim/internal/limits
            - github.com/volclaim/volclaim/internal/private
        csimanager:
          list-mode: lax
          files: ['!$test', '${base-path}/csimanager/**', '!${base-path}/csimanager/internal/sim/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/csimanager
            - github.com/volclaim/volclaim/internal/change
            - github.com/volclaim/volclaim/internal/boltcheck
            - github.com/volclaim/volclaim/internal/durable
            - github.com/volclaim/volclaim/internal/retry
            - github.com/volclaim/volclaim/internal/wire
            - github.com/volclaim/volclaim/internal/level
            - github.com/volclaim/volclaim/internal/limits
            - github.com/volclaim/volclaim/internal/private
            - github.com/volclaim/volclaim/internal/wording
        simulation:
          list-mode: lax
          files: ['!$test', '${base-path}/csimanager/internal/sim/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/scheduler
            - github.com/volclaim/volclaim/csimanager/internal
            - github.com/volclaim/volclaim/internal
        transport:
          list-mode: lax
          files: ['!$test', '${base-path}/transport/**']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/scheduler
            - github.com/volclaim/volclaim/query
            - github.com/volclaim/volclaim/raftfsm
            - github.com/volclaim/volclaim/csimanager$
            - github.com/volclaim/volclaim/internal/durable
            - github.com/volclaim/volclaim/internal/placed
            - github.com/volclaim/volclaim/internal/retry
            - github.com/volclaim/volclaim/internal/wire
            - github.com/volclaim/volclaim/internal/level
            - github.com/volclaim/volclaim/internal/limits
            - github.com/volclaim/volclaim/internal/private
        root:
          list-mode: lax
          files: ['!$test', '${base-path}/*.go']
          deny: *module
          allow:
            - github.com/volclaim/volclaim/structs$
            - github.com/volclaim/volclaim/state
            - github.com/volclaim/volclaim/scheduler
            - github.com/volclaim/volclaim/query
            - github.com/volclaim/volclaim/raftfsm
            - github.com/volclaim/volclaim/csimanager$
            - github.com/volclaim/volclaim/transport
            - github.com/volclaim/volclaim/internal/placed
            - github.com/volclaim/volclaim/internal/retry
            - github.com/volclaim/volclaim/internal/private
        # The command and the examples show the library at work, so they use only what a host can.
        public-only:
          list-mode: lax
          files: ['!$test', '${base-path}/cmd/**', '${base-path}/examples/**']
          deny:
            - pkg: github.com/volclaim/volclaim/internal
              desc: use the public API
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
