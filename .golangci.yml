version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    forbidigo:
      forbid:
        - {pattern: '^(t|b|f|tb)\.Skip(f|Now)?$', msg: use corpus.Skip or corpus.Missing so that make test counts it}
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G115 # integer conversions: sizes and counts are range-checked where they are read
        - G204 # running the user's commands is the job
        - G301 # outputs are shared across a cluster, so the umask decides their modes
        - G302
        - G304 # reading the user's files is the job
        - G306
        - G404 # simulations are seeded on purpose
        - G702
        - G703
        - G705 # standard output is not a browser
    staticcheck:
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008] # naming an embedded field is often clearer
    testifylint:
      disable: [require-error]
    depguard:
      # Data flows one way: reader, model, analysis, view. Drivers and commands join them. Every package under
      # analyzer/internal has one of these roles, and one that is named in no other is an analysis.
      rules:
        library:
          # What runs inside a job stays small.
          list-mode: strict
          files:
            - "${base-path}/plugin/**"
            - "${base-path}/csrc/*.go"
            - "${base-path}/cmd/libnccl-tuner/**"
            - "${base-path}/internal/**"
            - "!${base-path}/internal/sim/**"
            - "!$test"
          allow:
            - $gostd
            - github.com/BurntSushi/toml
            - golang.org/x/text
            - github.com/nccltune/nccltune/csrc$
            - github.com/nccltune/nccltune/internal
            - github.com/nccltune/nccltune/plugin
          deny:
            - {pkg: "github.com/nccltune/nccltune/internal/sim", desc: only the programs around the library may use it}
        rigs:
          files:
            - "${base-path}/csrc/*/**"
            - "${base-path}/internal/sim/**"
            - "!$test"
          deny:
            - {pkg: "github.com/nccltune/nccltune/analyzer", desc: a stand-in shares no code with what it tests}
        readers:
          list-mode: strict
          files:
            - "**/analyzer/internal/input/**"
            - "**/analyzer/internal/*/read/**"
            - "**/analyzer/internal/msccl/matrix/**"
            - "**/analyzer/internal/ranks/errlog/**"
            - "**/analyzer/internal/ranks/flightrec/**"
            - "**/analyzer/internal/ranks/rankdir/**"
            - "**/analyzer/internal/ranks/torchtrace/**"
            - "**/analyzer/internal/traces/kineto/**"
            - "**/analyzer/internal/traces/traceset/**"
            - "**/analyzer/internal/tuning/measure/**"
            - "**/analyzer/internal/tuning/plan/**"
            - "!$test"
            - "!**/*test/*.go"
          allow:
            - $gostd
            - github.com/bmatcuk/doublestar
            - github.com/kballard/go-shellquote
            - github.com/klauspost/compress
            - golang.org/x
            - github.com/nccltune/nccltune/internal
            - github.com/nccltune/nccltune/analyzer/internal/input
            - github.com/nccltune/nccltune/analyzer/internal/output/table
            - github.com/nccltune/nccltune/analyzer/internal/traces/traceset
            - github.com/nccltune/nccltune/analyzer/internal/ranks/errlog
            - github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec
            - github.com/nccltune/nccltune/analyzer/internal/ranks/rankdir
            - github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace
            - github.com/nccltune/nccltune/analyzer/internal/rankset
            - github.com/nccltune/nccltune/analyzer/internal/stats
            - github.com/nccltune/nccltune/analyzer/internal/traces/kineto
            - github.com/nccltune/nccltune/analyzer/internal/tuning/catalogue
            - github.com/nccltune/nccltune/analyzer/internal/tuning/measure
            - github.com/nccltune/nccltune/analyzer/internal/tuning/plan
            - github.com/nccltune/nccltune/analyzer/internal/tuning/runner$
            - github.com/nccltune/nccltune/analyzer/internal/workload$
          deny:
            - {pkg: "os/exec", desc: readers start nothing}
        analyses:
          list-mode: strict
          files:
            - "**/analyzer/internal/**"
            - "!**/analyzer/internal/input/**"
            - "!**/analyzer/internal/*/read/**"
            - "!**/analyzer/internal/msccl/matrix/**"
            - "!**/analyzer/internal/ranks/errlog/**"
            - "!**/analyzer/internal/ranks/flightrec/**"
            - "!**/analyzer/internal/ranks/rankdir/**"
            - "!**/analyzer/internal/ranks/torchtrace/**"
            - "!**/analyzer/internal/traces/kineto/**"
            - "!**/analyzer/internal/traces/traceset/**"
            - "!**/analyzer/internal/tuning/measure/**"
            - "!**/analyzer/internal/tuning/plan/**"
            - "!**/analyzer/internal/compare/load/**"
            - "!**/analyzer/internal/job/*.go"
            - "!**/analyzer/internal/job/doctor/**"
            - "!**/analyzer/internal/job/launch/**"
            - "!**/analyzer/internal/job/memlimit/**"
            - "!**/analyzer/internal/tuning/*.go"
            - "!**/analyzer/internal/tuning/runner/**"
            - "!**/analyzer/internal/*/view/**"
            - "!**/analyzer/internal/output/**"
            - "!$test"
            - "!**/*test/*.go"
          allow:
            - $gostd
            - gonum.org/v1/gonum
            - github.com/nccltune/nccltune/internal
            - github.com/nccltune/nccltune/analyzer/msccl
            - github.com/nccltune/nccltune/analyzer/internal/health/nodes
            - github.com/nccltune/nccltune/analyzer/internal/health/read
            - github.com/nccltune/nccltune/analyzer/internal/health/survey
            - github.com/nccltune/nccltune/analyzer/internal/input/recording
            - github.com/nccltune/nccltune/analyzer/internal/ranks/divergence
            - github.com/nccltune/nccltune/analyzer/internal/ranks/finding
            - github.com/nccltune/nccltune/analyzer/internal/ranks/errlog
            - github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec
            - github.com/nccltune/nccltune/analyzer/internal/ranks/hang
            - github.com/nccltune/nccltune/analyzer/internal/ranks/timeouts
            - github.com/nccltune/nccltune/analyzer/internal/ranks/rankdir
            - github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace
            - github.com/nccltune/nccltune/analyzer/internal/rankset
            - github.com/nccltune/nccltune/analyzer/internal/stats
            - github.com/nccltune/nccltune/analyzer/internal/straggler
            - github.com/nccltune/nccltune/analyzer/internal/traces/collectives
            - github.com/nccltune/nccltune/analyzer/internal/traces/kineto
            - github.com/nccltune/nccltune/analyzer/internal/tuning/curves
            - github.com/nccltune/nccltune/analyzer/internal/tuning/measure
            - github.com/nccltune/nccltune/analyzer/internal/tuning/optimize
            - github.com/nccltune/nccltune/analyzer/internal/tuning/plan
            - github.com/nccltune/nccltune/analyzer/internal/tuning/runner$
            - github.com/nccltune/nccltune/analyzer/internal/tuning/catalogue
            - github.com/nccltune/nccltune/analyzer/internal/tuning/search/
            - github.com/nccltune/nccltune/analyzer/internal/workload$
          deny:
            - {pkg: "os", desc: analyses do no I/O}
            - {pkg: "syscall", desc: analyses do no I/O}
            - {pkg: "net", desc: analyses do no I/O}
            - {pkg: "github.com/nccltune/nccltune/internal/host", desc: analyses do no I/O}
            - {pkg: "html", desc: analyses render nothing}
        views:
          files:
            - "**/analyzer/internal/*/view/**"
            - "!$test"
            - "!**/*test/*.go"
          deny:
            - {pkg: "os/exec", desc: a view shows what it is given}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/input", desc: a view shows what it is given}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/job/launch", desc: a view shows what it is given}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/traces/traceset", desc: a view shows what it is given}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/tuning/runner/process", desc: a view shows what it is given}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/workload/read", desc: a view shows what it is given}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/output/progress", desc: a view shows what it is given}
            - {pkg: "github.com/spf13", desc: only the commands know the command line}
        writers:
          list-mode: lax
          files:
            - "**/analyzer/internal/output/**"
            - "!$test"
            - "!**/*test/*.go"
          allow:
            - github.com/nccltune/nccltune/analyzer/internal/input$
            - github.com/nccltune/nccltune/analyzer/internal/output
            - github.com/nccltune/nccltune/internal/diag
            - github.com/nccltune/nccltune/internal/version
          deny:
            - {pkg: "github.com/nccltune/nccltune/", desc: writers know no NCCL}
        drivers:
          files:
            - "**/analyzer/internal/compare/load/**"
            - "**/analyzer/internal/job/*.go"
            - "**/analyzer/internal/job/doctor/**"
            - "**/analyzer/internal/job/launch/**"
            - "**/analyzer/internal/job/memlimit/**"
            - "**/analyzer/internal/tuning/*.go"
            - "**/analyzer/internal/tuning/runner/**"
            - "!$test"
            - "!**/*test/*.go"
          deny:
            - {pkg: "github.com/spf13", desc: only the commands know the command line}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/output/page", desc: pages are for a view to make}
        commands:
          files:
            - "${base-path}/analyzer/*.go"
            - "!$test"
          deny:
            - {pkg: "os/exec", desc: commands are flags and wiring only}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/output/page", desc: commands are flags and wiring only}
        public:
          list-mode: strict
          files:
            - "**/analyzer/msccl/**"
            - "!$test"
          allow:
            - $gostd
            - github.com/nccltune/nccltune/internal
            - github.com/nccltune/nccltune/analyzer/internal/rankset
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nccltune/nccltune]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
