version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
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
      rules:
        library:
          # What runs inside a job stays small.
          list-mode: strict
          files: ["${base-path}/plugin/**", "${base-path}/csrc/**", "${base-path}/cmd/libnccl-tuner/**", "${base-path}/internal/**", "!$test"]
          allow:
            - $gostd
            - github.com/BurntSushi/toml
            - golang.org/x/text
            - github.com/nccltune/nccltune/csrc
            - github.com/nccltune/nccltune/include
            - github.com/nccltune/nccltune/internal
            - github.com/nccltune/nccltune/plugin
        # Data flows one way: reader, model, analysis, table, writer.
        readers:
          files: ["**/analyzer/internal/msccl/matrix/**", "**/analyzer/internal/ranks/flightrec/**", "**/analyzer/internal/workload/inspector/**", "**/analyzer/internal/input/jsonscan/**", "**/analyzer/internal/traces/kineto/**", "**/analyzer/internal/tuning/measure/**", "**/analyzer/internal/ranks/rankdir/**", "**/analyzer/internal/ranks/torchtrace/**", "**/analyzer/internal/traces/traceset/**", "!$test"]
          deny:
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/traces/collectives", desc: readers know no analysis}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/ranks/divergence", desc: readers know no analysis}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/ranks/hang", desc: readers know no analysis}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/tuning/optimize", desc: readers know no analysis}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/tuning", desc: readers know no analysis}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/workload", desc: readers know no analysis}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/msccl/view", desc: readers draw nothing}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/output/page", desc: readers draw nothing}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/ranks/view", desc: readers draw nothing}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/traces/view", desc: readers draw nothing}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/workload/view", desc: readers draw nothing}
        analyses:
          files: ["**/analyzer/internal/traces/collectives/**", "**/analyzer/internal/ranks/divergence/**", "**/analyzer/internal/ranks/hang/**", "**/analyzer/internal/tuning/optimize/**", "**/analyzer/internal/msccl/generate/**", "!$test"]
          deny:
            - {pkg: "os", desc: analyses do no I/O}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/files", desc: analyses do no I/O}
            - {pkg: "github.com/nccltune/nccltune/analyzer/internal/output/progress", desc: analyses do no I/O}
        writers:
          files: ["**/analyzer/internal/output/table/*.go", "**/analyzer/internal/output/page/*.go", "!$test"]
          list-mode: lax
          allow: ["github.com/nccltune/nccltune/analyzer/internal/output/table$", "github.com/nccltune/nccltune/internal/version"]
          deny:
            - {pkg: "github.com/nccltune/nccltune/", desc: writers know no NCCL}
        public:
          files: ["**/analyzer/msccl/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/nccltune/nccltune/internal, github.com/nccltune/nccltune/analyzer/internal/rankset]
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
