version: "2"

run:
  # Several checkouts on one machine may be linted at once.
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - errorlint
    - nolintlint
    - unconvert
  exclusions:
    presets:
      # Errors from Close, Remove and printing, where nothing could be done.
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
