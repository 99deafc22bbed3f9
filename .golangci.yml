version: "2"
run:
  build-tags: [dist, interop]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        hardware:
          files: ["!**/internal/node/nvidia/**", "!**/internal/sim/**", "!**/cmd/kerf-sim/**"]
          deny:
            - {pkg: github.com/NVIDIA, desc: only internal/node/nvidia talks to NVIDIA's libraries}
        model:
          files: ["**/internal/gpu/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        product:
          files: ["!**/internal/sim/**", "!**/cmd/kerf-sim/**", "!**/e2e/**", "!**/publishtest/**", "!$test"]
          deny:
            - {pkg: github.com/kerf-gpu/kerf/internal/sim, desc: shipped programs hold no simulation code}
        simulator:
          files: ["**/internal/sim/**", "**/cmd/kerf-sim/**"]
          deny:
            - {pkg: github.com/kerf-gpu/kerf/internal/gpu, desc: the simulator shares no geometry with the product}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kerf-gpu/kerf]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
