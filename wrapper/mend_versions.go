package wrapper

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

func (r *run) mendWhich(args mendArgs) error {
	in, err := r.newInstaller()
	if err != nil {
		return err
	}
	tf, err := in.Describe(context.Background(), r.dir)
	if err != nil {
		return err
	}
	if !args.json {
		r.console.Announce("version %s: %s", cmp.Or(tf.Version, "unknown"), tf.Why)
	}
	return r.report(args, chosen(tf), tf.Path)
}

func (r *run) mendInstall(args mendArgs) error {
	in, err := r.newInstaller()
	if err != nil {
		return err
	}
	tf, err := in.Install(context.Background(), r.dir, args.operand)
	if err != nil {
		return err
	}
	return r.reportInstalled(args, tf)
}

func (r *run) mendList(args mendArgs) error {
	in, err := r.newInstaller()
	if err != nil {
		return err
	}
	all, err := in.List()
	if err == nil && len(all) == 0 && !args.json {
		r.console.Announce("TFMEND_HOME holds no version; `%s` shows the Terraform in use", r.commandLine("mend", "which"))
	}
	for _, tf := range all {
		err = cmp.Or(err, r.reportInstalled(args, tf))
	}
	return err
}

func (r *run) reportInstalled(args mendArgs, tf installer.Terraform) error {
	return r.report(args, binaryInfo{Version: tf.Version, Path: tf.Path}, fmt.Sprintf("%-8s %s", tf.Version, tf.Path))
}

func (r *run) mendUninstall(args mendArgs) error {
	in, err := r.newInstaller()
	if err != nil {
		return err
	}
	if err := in.Uninstall(args.operand); err != nil {
		return err
	}
	r.console.Announce("removed Terraform %s", args.operand)
	return nil
}

// buildInfo identifies this tfmend.
type buildInfo struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
}

func (b buildInfo) String() string { return "tfmend " + b.Version + " on " + b.Platform }

func (r *run) build() buildInfo {
	version := r.settings.Version
	// Only releases are stamped. For other builds Go records the checkout's commit.
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	return buildInfo{cmp.Or(version, "(devel)"), runtime.GOOS + "_" + runtime.GOARCH}
}

func (r *run) mendVersion(args mendArgs) error {
	return r.report(args, r.build(), r.build().String())
}
