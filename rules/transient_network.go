package rules

import "time"

// transientNetwork is the rule for a request that the network or a busy server broke before anything was changed.
var transientNetwork = Rule{
	Name: TransientNetwork, Cause: "a request was cut off, timed out or met a busy server", overridable: true,
	// Most providers have already repeated the request at once.
	Pause: 5 * time.Second,
	match: func(m message) bool {
		transient := connectionBroke(m) && (!saysEOF(m) || requestEOF(m)) || requestTimedOut(m) || serverBusy(m)
		return transient && !ofDownload(m) && !lastingFault(m) && (m.address != "" || !wroteToBackend(m))
	},
	// A write that got no answer may have landed, and nothing outside the provider can tell.
	applies: func(run Run) bool { return !run.Progress.Began() },
	retry:   always,
	advice: advise("a request was cut off, timed out or met a busy server; " +
		"check the network and the service's status, then run the command again"),
}

var (
	connectionBroke = says(
		`: (unexpected )?EOF\b`, `connection (was )?reset`, `broken pipe`, `forcibly closed`,
		`stream error: stream ID`, `http2: .*(GOAWAY|lost)`, `server closed idle connection`,
	)

	// Without a request before it, EOF is the end of a file, or of the input at a prompt.
	saysEOF    = says(`\bEOF\b`)
	requestEOF = says(`(\b(Get|Head|Post) ""|https?://\S+|response body).*\bEOF\b`)

	// A bare "deadline exceeded" or "timed out" is how a provider ends its wait for a resource.
	requestTimedOut = says(
		`(i/o|handshake) timeout`, `timeout (exceeded while|awaiting response)`, `(connection|request) timed out`,
		`\b(Get|Head|Post) "": context deadline exceeded`,
	)

	serverBusy = says(
		httpStatus(`429|5\d\d`), `(StatusCode|Status)=(429|5\d\d)\b`,
		`too many requests|internal server error|bad gateway|service unavailable|gateway time-?out`,
		// Kubernetes clients print these in place of the status.
		`an error on the server \(.*\) has prevented the request`, `Internal error occurred: `,
		`the server (is currently unable to handle the request|was unable to return a response in the time allotted)`,
		// AWS throttles with the status 400.
		errorCode(`Throttling(Exception)?|RequestLimitExceeded|TooManyRequestsException`),
	)

	// A pause changes nothing about these, whatever else the error says.
	lastingFault = says(
		`connection refused|actively refused|no such host|x509: |expired`, httpStatus(`40[134]`),
		// With no credentials, a cloud's SDK ends by trying a metadata service that is not there.
		`no valid credential sources|\bIMDS\b|169\.254\.169\.254`,
		// What broke is on this machine: a provider that crashed, or a pipe.
		`^Plugin (did not respond|error)`, `\b(read|write) (unix |/|\|)`,
	)

	// These requests write to the backend, so they may have landed: a second run would meet its own lock or copy.
	wroteToBackend = says(`\block(ing|ed)?\b`, `\b(writ|sav|persist|upload|migrat|copy)\w* (\w+ ){0,2}(state|workspace)`)
)
