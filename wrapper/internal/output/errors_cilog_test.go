package output

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"tfmend/rules"
)

func read(t *testing.T, log string) []rules.Diagnostic {
	t.Helper()
	got, err := ReadErrors(strings.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func prefixed(prefix, output string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(output, "\n"), "\n", "\n"+prefix) + "\n"
}

func TestReadCILogs(t *testing.T) {
	const noise = "2030-01-01T00:00:00.000Z [DEBUG] provider: Error: token expired\n"
	const trailer = "##[error]Terraform exited with code 1.\nError: Process completed with exit code 1.\nCleaning up\n"
	for name, prefix := range map[string]string{
		"none":           "",
		"GitHub":         "2030-01-01T00:00:00.1234567Z ",
		"gh":             "deploy\tRun apply\t2030-01-01T00:00:00.1234567Z ",
		"GitLab":         "2030-01-01T00:00:00.123456Z 01E ",
		"Azure":          "2030-01-01T00:00:00.1234567Z ##[error]",
		"Jenkins":        "[2030-01-01T00:00:00.123Z] ",
		"Jenkins clock":  "12:00:00  ",
		"Terragrunt":     "\x1b[90m12:00:00.123\x1b[0m \x1b[31mSTDERR\x1b[0m [envs/prod] terraform: ",
		"Terragrunt, CI": "2030-01-01T00:00:00.1234567Z 12:00:00.123 STDERR tofu: ",
		"GitHub's page":  "Tue, 01 Jan 2030 00:00:00 GMT ",
		"ts":             "Jan 01 00:00:00 ",
		"zone":           "2030-01-01 00:00:00 UTC | ",
		"container":      "2030-01-01T00:00:00.123456789Z stderr F ",
		"Cloud Build":    `Step #1 - "apply": `,
		"TeamCity":       "[00:00:00]W:\t [Step 1/2] ",
		"Coder":          "2030-01-01 00:00:00.123+01:00 [error] [provisioner|Planning infrastructure] ",
	} {
		t.Run(name, func(t *testing.T) {
			wantErrors(t, read(t, prefixed(prefix, noise+boxed(sample)+trailer)), sampleError)
			wantErrors(t, read(t, prefixed(prefix, plain(sample)+noise+trailer)), sampleError)
			wantErrors(t, read(t, prefixed(prefix, sampleEvent+"\n"+trailer)), sampleEventError)
		})
	}
}

func TestReadTerragrunt(t *testing.T) {
	// Units interleave, blank lines are dropped, and the summary repeats each error.
	const a, b = "12:00:00.123 STDERR [a] terraform: ", "12:00:00.123 STDERR [b] terraform: "
	log := a + "Error: One\n" + b + "Error: Two\n" + a + "  with a_b.c,\n" + b + "detail\n" + b + "Error: Three\n" +
		"12:00:00.124 ERROR  error occurred:\n" + prefixed("  ", boxed("Error: One"))
	wantErrors(t, read(t, log),
		rules.Diagnostic{Summary: "Two", Detail: "detail"}, rules.Diagnostic{Summary: "One", Address: "a_b.c"}, rules.Diagnostic{Summary: "Three"})
}

func TestReadBoxBehindUnknownPrefix(t *testing.T) {
	wantErrors(t, read(t, prefixed("#12 3.456 ", boxed(sample))), sampleError)
	for _, quoting := range []string{"a_b.c[0] (local-exec): ", "1893456000 a_b.c (remote-exec): ", "      - "} {
		wantErrors(t, read(t, prefixed(quoting, boxed(sample))))
	}
}

func TestReadPowerShell(t *testing.T) {
	const callSite = "At line:1 char:1\n+ terraform apply 2>&1 > log\n+ ~~~~\n" +
		"    + CategoryInfo          : NotSpecified: (Error: x:String) [], RemoteException\n" +
		"    + FullyQualifiedErrorId : NativeCommandError\n"
	for _, stderr := range []string{boxed(sample), plain(sample), sample} {
		wantErrors(t, read(t, "terraform : "+strings.Replace(stderr, "\n", "\n"+callSite, 1)), sampleError)
	}
}

func TestReadPastedText(t *testing.T) {
	wantErrors(t, read(t, prefixed("    ", boxed(sample))), sampleError)
	wantErrors(t, read(t, prefixed("│ ", sample+"\n\n"+sample)), sampleError, sampleError)
	wantErrors(t, read(t, "Error: Denied\nError: Denied\non a.tf line 1:\n  1: token expired\n\nWhy."),
		rules.Diagnostic{Summary: "Denied", Detail: "Why."})
}

func TestReadEncodings(t *testing.T) {
	output := strings.ReplaceAll(boxed(sample), "\n", "\r\n")
	for _, recode := range []func(string) (string, error){
		unicode.UTF8BOM.NewEncoder().String,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String,
	} {
		log, err := recode(output)
		if err != nil {
			t.Fatal(err)
		}
		wantErrors(t, read(t, log), sampleError)
	}
}

func TestReadLongLine(t *testing.T) {
	wantErrors(t, read(t, strings.Repeat("x", 3*maxScanned)+"Error: not a heading\n"+plain(sample)), sampleError)
	event := strings.Replace(sampleEvent, "token expired", strings.Repeat("x", 2*maxText), 1)
	wantErrors(t, read(t, event), sampleEventError)
}

func TestReadReportsItsReadersError(t *testing.T) {
	_, err := ReadErrors(io.MultiReader(strings.NewReader(plain(sample)), iotest.ErrReader(io.ErrClosedPipe)))
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

// Without colour nothing closes a unit's last error, so units that have long ended fill the table.
func TestErrorsOfMoreUnitsThanAreFollowedAreWhole(t *testing.T) {
	var log strings.Builder
	for unit := range maxUnits + 10 {
		for line := range strings.Lines("Error: refused\n\n  with a.b,\n  on main.tf line 1:\n\nThe token has expired.\n") {
			fmt.Fprintf(&log, "12:00:00.000 STDERR [unit%d] terraform: %s", unit, line)
		}
	}
	got, err := ReadErrors(strings.NewReader(log.String()))
	want := rules.Diagnostic{Summary: "refused", Detail: "The token has expired.", Address: "a.b"}
	if err != nil || !slices.Equal(got, slices.Repeat([]rules.Diagnostic{want}, maxUnits+10)) {
		t.Errorf("got %d errors, of which the distinct are %+v (%v)", len(got), slices.Compact(got), err)
	}
}
