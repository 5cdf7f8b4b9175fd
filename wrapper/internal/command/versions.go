package command

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"tfmend/installer"
)

// binaryInfo is a Terraform as the commands print it.
type binaryInfo struct {
	Version string `json:"version"`
	Path    string `json:"path"`
	Why     string `json:"why,omitempty"`
}

func chosen(tf installer.Terraform) *binaryInfo { return &binaryInfo{tf.Version, tf.Path, tf.Why} }

// withInstaller makes a command of one that needs the installer, whose settings may be bad.
func withInstaller(run func(Setup, *installer.Installer, arguments) error) func(Setup, arguments) error {
	return func(s Setup, args arguments) error {
		in, err := installer.New(s.Installer)
		if err != nil {
			return err
		}
		return run(s, in, args)
	}
}

func runWhich(s Setup, in *installer.Installer, args arguments) error {
	tf, err := in.Describe(context.Background(), s.Dir.Root)
	if err != nil {
		return err
	}
	if !args.json {
		s.Report.Announce("version %s: %s", cmp.Or(tf.Version, "unknown"), tf.Why)
	}
	return s.print(args, chosen(tf), tf.Path)
}

func runInstall(s Setup, in *installer.Installer, args arguments) error {
	tf, err := in.Install(context.Background(), s.Dir.Root, args.operand)
	if err != nil {
		return err
	}
	return printInstalled(s, args, tf)
}

func runList(s Setup, in *installer.Installer, args arguments) error {
	all, err := in.List()
	if err == nil && len(all) == 0 && !args.json {
		s.Report.Announce("TFMEND_HOME holds no version; `%s` shows the Terraform in use",
			s.Dir.CommandLine("mend", "which"))
	}
	for _, tf := range all {
		err = cmp.Or(err, printInstalled(s, args, tf))
	}
	return err
}

func printInstalled(s Setup, args arguments, tf installer.Terraform) error {
	return s.print(args, binaryInfo{Version: tf.Version, Path: tf.Path}, fmt.Sprintf("%-8s %s", tf.Version, tf.Path))
}

func runUninstall(s Setup, in *installer.Installer, args arguments) error {
	if err := in.Uninstall(args.operand); err != nil {
		return err
	}
	s.Report.Announce("removed Terraform %s", args.operand)
	return nil
}

// buildInfo identifies this tfmend.
type buildInfo struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
}

func (b buildInfo) String() string { return "tfmend " + b.Version + " on " + b.Platform }

func build(version string) buildInfo {
	// Only releases are stamped. For other builds Go records the checkout's commit.
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	return buildInfo{cmp.Or(version, "(devel)"), runtime.GOOS + "_" + runtime.GOARCH}
}

func runVersion(s Setup, args arguments) error {
	return s.print(args, build(s.Version), build(s.Version).String())
}
