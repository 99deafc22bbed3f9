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
        # A folder says which program runs its code, and imports go down: see docs/concepts/architecture.md.
        node:
          files: ["**/internal/node/**", "!$test"]
          deny:
            - &controller {pkg: github.com/kerf-gpu/kerf/internal/controller, desc: only kerf-controller runs it; put what is shared in internal/fleet}
            - &cli {pkg: github.com/kerf-gpu/kerf/internal/cli, desc: only kerf runs it; put what is shared in internal/fleet}
        controller:
          files: ["**/internal/controller/**", "!$test"]
          deny:
            - &node {pkg: github.com/kerf-gpu/kerf/internal/node, desc: only a node's programs run it; put what is shared in internal/fleet}
            - *cli
        cli:
          files: ["**/internal/cli/**", "!**/internal/sim/**", "!$test"]
          deny: [*node, *controller]
        fleet-and-scheduler:
          files: ["**/internal/fleet/**", "**/cmd/kerf-scheduler/**", "!$test"]
          deny: [*node, *controller, *cli]
        placement:
          files: ["**/internal/placement/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/kerf-gpu/kerf/internal/placement, github.com/kerf-gpu/kerf/internal/gpu, github.com/kerf-gpu/kerf/internal/plural]
        leaves:
          files: ["**/internal/incluster/**", "**/internal/plural/**", "**/internal/testcheck/**", "**/internal/version/**"]
          list-mode: lax
          allow: [github.com/kerf-gpu/kerf/internal/version]
          deny:
            - {pkg: github.com/kerf-gpu/kerf/internal, desc: a leaf knows nothing of GPUs}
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
          list-mode: lax
          allow: [github.com/kerf-gpu/kerf/internal/sim, github.com/kerf-gpu/kerf/internal/testcheck]
          deny:
            - {pkg: github.com/kerf-gpu/kerf/internal, desc: "the simulator shares no code with the product, so that it can catch its mistakes"}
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
