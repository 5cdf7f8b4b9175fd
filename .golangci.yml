version: "2"

run:
  # Several checkouts on one machine may be linted at once.
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - nolintlint
    - unconvert
  settings:
    depguard:
      rules:
        installer:
          files: ["**/installer/**"]
          deny:
            - { pkg: tfmend/rules, desc: it stands alone }
            - { pkg: tfmend/wrapper, desc: it stands alone }
        rules:
          files: ["${base-path}/rules/**", "${base-path}/internal/{tfstate,tfplan}/**", "!$test"]
          deny:
            - { pkg: tfmend/installer, desc: it stands alone and does no I/O }
            - { pkg: tfmend/wrapper, desc: it stands alone and does no I/O }
            - { pkg: os, desc: it stands alone and does no I/O }
            - { pkg: net/http, desc: it stands alone and does no I/O }
        # The layers, from the top. Each rule keeps one layer out of all those below it.
        below-command:
          files: ["**/wrapper/internal/**", "!**/internal/command/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/command, desc: imports run down }
        below-watch:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/watch, desc: imports run down }
        below-resume:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/resume, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/cluster, desc: imports run down }
        below-relay:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/relay, desc: imports run down }
        below-inputs:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/inputs, desc: imports run down }
        below-repair:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs,repair,rescue}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/repair, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/rescue, desc: imports run down }
        below-credentials:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs,repair,rescue,credentials}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/credentials, desc: imports run down }
        below-tfcli:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs,repair,rescue,credentials,tfcli,plugincache}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/tfcli, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/plugincache, desc: imports run down }
        below-report:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs,repair,rescue,credentials,tfcli,plugincache,report,record}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/report, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/record, desc: imports run down }
        below-state:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs,repair,rescue,credentials,tfcli,plugincache,report,record,state,planfile,trace}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/state, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/planfile, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/trace, desc: imports run down }
        below-proc:
          files: ["**/wrapper/internal/**", "!**/internal/{command,watch,resume,cluster,relay,inputs,repair,rescue,credentials,tfcli,plugincache,report,record,state,planfile,trace,proc,output}/**", "!**/plantest/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/proc, desc: imports run down }
            - { pkg: tfmend/wrapper/internal/output, desc: imports run down }
        silent:
          # The relay and keep-alive work in the background, so they announce what they do as it happens.
          files: ["**/internal/{repair,rescue,cluster,tfcli}/**"]
          deny:
            - { pkg: tfmend/wrapper/internal/report, desc: it returns what it did }
        verifier:
          files: ["**/resume/verify/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/resume, desc: it must not share its mistakes }
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(state\.(Store\.(Write|Undo)|Replace)|(tfcli\.Client|state\.Terraform)\.(Push|ForceUnlock))$
          msg: only package repair writes a state
        - pattern: ^(fmt\.Print.*|os\.Std(out|err))$
          msg: only package report addresses the user
  exclusions:
    rules:
      - { linters: [forbidigo], path: (_test\.go|^integration/|^internal/mirrortest/) }
      - { linters: [forbidigo], path: internal/(repair|rescue|state|tfcli)/, text: only package repair }
      # These hand the process's streams to the console, the log, a child, or a tfmend that probes this one.
      - { linters: [forbidigo], path: (^wrapper/\w+\.go|internal/proc/|installer/probe\.go), text: only package report }
    presets:
      # Errors from Close, Remove and printing, where nothing could be done.
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
