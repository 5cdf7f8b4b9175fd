package rules

import "time"

// flakyDownload is the rule for a download of a provider or a module that the network broke.
var flakyDownload = Rule{
	Name: FlakyDownload, Cause: "a download failed on the way",
	// Terraform has already repeated some of its requests at once.
	Pause: 2 * time.Second,
	match: func(m message) bool { return ofDownload(m) && downloadBroke(m) && !downloadRefused(m) },
	retry: always,
	advice: advise("the download was cut off, timed out, or met a busy server; " +
		"run init again, and check the network or the mirror"),
}

var (
	// ofDownload is how Terraform and OpenTofu begin an error about fetching a provider or a module.
	ofDownload = says(
		`^Failed to (download module|install provider|query available provider|resolve provider)`,
		`^Failed to retrieve available versions`, `^Error accessing remote module registry`,
	)

	downloadBroke = says(
		// It was cut off or reset. The last are git's words.
		`\bEOF\b`, `connection (was )?reset`, `broken pipe`, `forcibly closed`,
		`stream error`, `http2: .*(GOAWAY|lost)`,
		`incorrect response size`, `unexpected disconnect`, `hung up unexpectedly`, `transfer closed with`,
		// It timed out.
		`(i/o|handshake) timeout`, `timeout (exceeded|awaiting)`, `timed out`, `deadline exceeded`,
		// The server was busy or broken.
		httpStatus(`429|5\d\d`),
	)

	// One error can tell of several sources. If any refused, or sent the wrong thing, a person must look.
	downloadRefused = says(
		`incorrect checksum`, `checksum list has`, `(doesn't|does not|did not) match`, `unknown issuer`,
		`error (checking|verifying) .*signature`, `x509: `,
		httpStatus(`40[0-7]|410`), `not found`, `authentication (credentials|failed)`, `permission denied`,
		`could not read (Username|Password)`, `host key verification failed`,
	)
)
