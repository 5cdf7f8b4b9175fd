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
        below-mend:
          files: ["**/wrapper/internal/**", "!**/internal/mend/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/mend, desc: imports run down }
        below-recovery:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/recovery, desc: imports run down }
        below-resume:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/resume, desc: imports run down }
        below-cluster:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/cluster, desc: imports run down }
        below-relay:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/relay, desc: imports run down }
        below-inputs:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay,inputs}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/inputs, desc: imports run down }
        below-repair:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay,inputs,repair}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/repair, desc: imports run down }
        below-rescue:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay,inputs,repair,rescue}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/rescue, desc: imports run down }
        below-credentials:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay,inputs,repair,rescue,credentials}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/credentials, desc: imports run down }
        below-tfcli:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay,inputs,repair,rescue,credentials,tfcli}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/tfcli, desc: imports run down }
        below-report:
          files: ["**/wrapper/internal/**", "!**/internal/{mend,recovery,resume,cluster,relay,inputs,repair,rescue,credentials,tfcli,report}/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/report, desc: imports run down }
        silent:
          files: ["**/internal/{repair,rescue,cluster,credentials,tfcli}/**"]
          deny:
            - { pkg: tfmend/wrapper/internal/report, desc: it returns what it did }
        verifier:
          files: ["**/resume/verify/**", "!$test"]
          deny:
            - { pkg: tfmend/wrapper/internal/resume, desc: it must not share their mistakes }
            - { pkg: tfmend/wrapper/internal/planfile, desc: it must not share their mistakes }
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(state\.Store\.(Write|Undo|Replace)|tfcli\.Client\.(Push.*|ForceUnlock))$
          msg: only package repair writes a state
        - pattern: ^(fmt\.Print.*|os\.Std(out|err))$
          msg: only package report addresses the user
  exclusions:
    rules:
      - { linters: [forbidigo], path: (_test\.go|^integration/|^internal/mirrortest/) }
      - { linters: [forbidigo], path: internal/(repair|rescue|state|tfcli)/, text: only package repair }
      # These hand the process's streams to the console, the log, a child, or a tfmend that probes this one.
      - { linters: [forbidigo], path: (^wrapper/\w+\.go|internal/proc/|installer/loop\.go), text: only package report }
    presets:
      # Errors from Close, Remove and printing, where nothing could be done.
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
