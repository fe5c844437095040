version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - thelper
    - unconvert
    - usestdlibvars
    - wastedassign
  disable:
    - govet # .ci/run runs go vet itself.
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      # A testing.TB may be called t.
      test: { name: false }
      benchmark: { name: false }
      tb: { name: false }
  exclusions:
    presets:
      - std-error-handling # Close, Remove and printing

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
