//go:build linux && wine

package passthrough

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A wine is a Wine prefix that holds tfmend.exe, and winterraform.exe to stand in for Terraform.
type wine struct{ dir string }

func (w wine) path(name string) string { return filepath.Join(w.dir, name) }

func (w wine) environ() []string {
	// Without Mono and Gecko turned off, a new prefix would try to download them.
	return []string{"WINEPREFIX=" + w.path("prefix"), "WINEDEBUG=-all",
		"WINEDLLOVERRIDES=mscoree,mshtml=;winemenubuilder.exe="}
}

func startWine(t *testing.T) wine {
	t.Helper()
	w := wine{t.TempDir()}
	run := func(program string, args ...string) {
		t.Helper()
		// Wine's services keep the output open, so it cannot be a pipe.
		cmd := exec.Command(program, args...)
		cmd.Env = append(append(cmd.Environ(), w.environ()...), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			t.Fatalf("%s: %v\nThis test needs Debian's wine, wine64 and binutils-mingw-w64-x86-64.", cmd, err)
		}
	}
	run("go", "build", "-buildvcs=false", "-o", w.dir, "tfmend", "tfmend/integration/internal/winterraform")
	if err := os.Mkdir(w.path("prefix"), 0o755); err != nil {
		t.Fatal(err)
	}
	run("wineserver", "--persistent")
	t.Cleanup(func() {
		run("wineserver", "--kill") // this prefix's server, and no other
		run("wineserver", "--wait") // it saves the registry as it ends
	})
	run("wineboot", "--init")

	// Every Go program calls ProcessPrng, which Wine 8.0 has only under an older name.
	const forward = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
	if err := os.WriteFile(w.path("prng.def"), []byte(forward), 0o644); err != nil {
		t.Fatal(err)
	}
	run("x86_64-w64-mingw32-ld", "--shared", "--entry=0", w.path("prng.def"),
		"-o", w.path("prefix/drive_c/windows/system32/bcryptprimitives.dll"))
	return w
}

func onWindows(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

// onLinux translates an argument or a variable that holds a path.
func (w wine) onLinux(text string) string {
	return strings.NewReplacer(`Z:\`, "/", `C:\`, w.path("prefix/drive_c")+"/", `\`, "/").Replace(text)
}

// A windowsProject is a project in which tfmend.exe runs.
type windowsProject struct {
	*harness.Project
	wine wine
	mux  *http.ServeMux
	// before, if set, is called before each command that reaches Terraform.
	before func(*http.Request)
}

func (w wine) newProject(t *testing.T) *windowsProject {
	p := &windowsProject{Project: harness.New(t, stack.Terraform), wine: w, mux: http.NewServeMux()}
	p.mux.HandleFunc("/run", p.relay)
	server := httptest.NewServer(p.mux)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	p.Setenv("RELAY_URL", server.URL)
	p.Setenv("WINDOWS_TERRAFORM", onWindows(w.path("winterraform.exe")))
	return p
}

// command prepares a Windows program, with the project's paths as Windows spells them.
func (p *windowsProject) command(program string, args ...string) *exec.Cmd {
	cmd := p.Command("wine", append([]string{program}, args...)...)
	cmd.Env = append(append(cmd.Env, p.wine.environ()...),
		"TMPDIR="+os.Getenv("TMPDIR"),         // Debian's Wine finds its server there
		`ComSpec=C:\windows\system32\cmd.exe`, // Windows always sets it, but Wine 8.0 at times does not
		"TFMEND_TERRAFORM="+p.Getenv("WINDOWS_TERRAFORM"),
		"TFMEND_HOME="+onWindows(p.Getenv("TFMEND_HOME")),
		"TFMEND_BACKUP_DIR="+onWindows(p.BackupDir))
	return cmd
}

func (p *windowsProject) tfmendCommand(args ...string) *exec.Cmd {
	return p.command(p.wine.path("tfmend.exe"), args...)
}

func (p *windowsProject) tfmend(args ...string) harness.Result {
	return p.Run(p.tfmendCommand(args...))
}

// relay runs the real Terraform for winterraform.
func (p *windowsProject) relay(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Args, Env []string
		Dir       string
		Stdin     []byte
	}
	// A server notices that its client has gone only once the body is read to its end.
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &call) != nil {
		http.Error(w, "this is not a call", http.StatusBadRequest)
		return
	}
	if p.before != nil && call.Args[0] != "version" {
		p.before(r)
	}
	cmd := p.Command(p.Getenv("TFMEND_TERRAFORM"))
	for _, arg := range call.Args {
		cmd.Args = append(cmd.Args, p.wine.onLinux(arg))
	}
	for _, pair := range call.Env {
		if strings.HasPrefix(pair, "TF_") || strings.HasPrefix(pair, "KUBE_") {
			cmd.Env = append(cmd.Env, p.wine.onLinux(pair))
		}
	}
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = p.wine.onLinux(call.Dir), bytes.NewReader(call.Stdin), &stdout, &stderr
	_ = cmd.Run() // the exit code tells
	_ = json.NewEncoder(w).Encode(struct {
		Stdout, Stderr []byte
		Code           int
	}{stdout.Bytes(), stderr.Bytes(), cmd.ProcessState.ExitCode()})
}
