package command

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"tfmend/installer"
	"tfmend/internal/shell"
)

type linkInfo struct {
	Path string `json:"path"`
	// Profile is the line of shell that makes `terraform` mean Path.
	Profile string `json:"profile"`
}

func runLink(s Setup, args arguments) error {
	path, err := installer.Link(s.Dir.Path(args.operand))
	if err != nil {
		return err
	}
	link := linkInfo{path, profileLine(path)}
	if !args.json {
		s.Report.Announce("%s is tfmend; to use it, run this line and add it to the end of your shell's profile:", path)
	}
	return s.print(args, link, link.Profile)
}

// profileLine prefers PATH, since scripts and other programs see no alias.
func profileLine(terraform string) string {
	dir := filepath.Dir(terraform)
	fitsPath := !strings.ContainsRune(dir, os.PathListSeparator)
	powerShell := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	switch windows := runtime.GOOS == "windows"; {
	case windows && fitsPath:
		return "$env:Path = " + powerShell(dir+";") + " + $env:Path"
	case windows:
		return "Set-Alias terraform " + powerShell(terraform)
	case fitsPath:
		return "export PATH=" + shell.Quote(dir) + `:"$PATH"`
	default:
		// The shell reads an alias twice: when it is set, and when it is used.
		return "alias terraform=" + shell.Quote(shell.Quote(terraform))
	}
}
