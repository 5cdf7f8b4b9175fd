package output

import (
	"bytes"

	"tfmend/internal/lazy"
)

// With colour on, Terraform draws a rule down the left of each diagnostic.
const (
	boxStart = "╷"
	gutter   = "│"
	boxEnd   = "╵"
)

const (
	errorHeading   = "Error: "
	warningHeading = "Warning: "
)

func hasPrefix(line []byte, prefix string) bool { return bytes.HasPrefix(line, []byte(prefix)) }

func isHeading(text []byte) bool {
	return hasPrefix(text, errorHeading) || hasPrefix(text, warningHeading)
}

func cutGutter(line []byte) (text []byte, boxed bool) {
	text, boxed = bytes.CutPrefix(line, []byte(gutter))
	if boxed {
		text = bytes.TrimPrefix(text, []byte(" "))
	}
	return text, boxed
}

// matcher compiles its pattern on first use, to keep that out of start-up.
func matcher(pattern string) func([]byte) bool {
	re := lazy.Regexp(pattern)
	return func(line []byte) bool { return re().Match(line) }
}

var (
	// A TF_LOG entry, or the continuation of one.
	isLog = matcher(`^\d{4}[-/]\d\d[-/]\d\d[T ][\d:.]+(Z|[-+][\d:]+)? \[(TRACE|DEBUG|INFO|WARN|ERROR)\]` +
		`|^\{"@(level|caller)":|^  \| `)

	// What Terraform, or a program around it, prints after a diagnostic that has no box to end it.
	isProgress = matcher(`^(` +
		`[\w-]+\.[\w-]+.*?(: (Creating|Modifying|Destroying|Reading|Refreshing state|Importing` +
		`|Preparing import|Opening|Closing|Renewing|Still \w+)\.\.\.` +
		`|: \w+ complete after |: Provisioning with | \((local-exec|remote-exec|file)\):)` +
		`|(Releasing|Acquiring) state lock\.|(Apply|Destroy) complete!|Plan: \d+ to |No changes\. |Planning failed\.` +
		`|Terraform (used the selected|will perform|planned the following|has been successfully)` +
		`|(Changes to )?Outputs:$|Initializing (the backend|provider plugins|modules)` +
		`|Saved the plan to|Interrupt received\.|─{10}` +
		`|tfmend: )`)

	// Errors that init and the backends print as they are, without the "Error: " heading.
	isBareError = matcher(`^(Error (refreshing|loading|reading|saving|writing|locking|unlocking|acquiring|releasing` +
		`|inspecting|configuring|initializing|copying|migrating|selecting|getting)` +
		`|Failed to (load|read|refresh|save|write|persist|get|select|lock|unlock|configure|initialize))` +
		` (\w+ ){0,3}(states?|backend|workspaces?)\b`)

	// The lines that say where in the configuration an error arose, and quote it.
	// Some logs drop their indentation.
	isAddress  = matcher(`^ {0,3}with ([\pL\pN_-]+\.[\pL_]|provider\[)[^ "]*("([^"\\]|\\.)*"[^ "]*)*,\s*$`)
	isLocation = matcher(`^ {0,3}on .+ line \d+(, in .*)?:\s*$`)
	isSource   = matcher(`^ *(\d+:( |$)|[├│|]|\(source code not available\))`)

	// The AWS SDK gives the cause in a paragraph of its own after this sentence.
	announcesCause = matcher(`providing\s+credentials\.\s*$`)

	// The summaries of errors whose detail is a command's output or an author's own message.
	relaysText = matcher(`provisioner error$|condition failed$|assertion failed$|^Invalid value for variable$` +
		`|^External Program Execution Failed$`)
)
