// Command tfmend stands in for terraform. It runs the right real Terraform, and
// prevents or repairs a short list of known failures.
package main

import (
	"os"

	"tfmend/installer"
	"tfmend/wrapper"
)

// version is set by scripts/release.
var version string

func main() {
	if installer.AnswerProbe() {
		return
	}
	os.Exit(wrapper.Run(os.Args[1:], wrapper.Settings{
		Version: version,
		Installer: installer.Config{
			Terraform:    os.Getenv("TFMEND_TERRAFORM"),
			Version:      os.Getenv("TFMEND_VERSION"),
			TfenvVersion: os.Getenv("TFENV_TERRAFORM_VERSION"),
			Home:         os.Getenv("TFMEND_HOME"),
			Mirror:       os.Getenv("TFMEND_MIRROR"),
			MirrorKey:    os.Getenv("TFMEND_MIRROR_KEY"),
		},
		RefreshCommand: os.Getenv("TFMEND_REFRESH_COMMAND"),
		RefreshTimeout: os.Getenv("TFMEND_REFRESH_TIMEOUT"),
		RefreshEvery:   os.Getenv("TFMEND_REFRESH_EVERY"),
		Retries:        os.Getenv("TFMEND_RETRIES"),
		Observe:        os.Getenv("TFMEND_OBSERVE"),
		Record:         os.Getenv("TFMEND_RECORD"),
		ClusterChange:  os.Getenv("TFMEND_CLUSTER_CHANGE"),
		BackupDir:      os.Getenv("TFMEND_BACKUP_DIR"),
		Skip:           os.Getenv("TFMEND_SKIP"),
		Log:            os.Getenv("TFMEND_LOG"),
		LogPath:        os.Getenv("TFMEND_LOG_PATH"),
	}))
}
