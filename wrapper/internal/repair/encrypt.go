package repair

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// encrypt encrypts a pulled state, for a backup. OpenTofu does it, by pushing the
// state into a module that has this one's keys and no backend.
func encrypt(tf *tfcli.Client, scratch *state.Scratch, plain []byte) ([]byte, error) {
	var conf bytes.Buffer
	for text, body := range tf.Dir.Files("") {
		native, ok := body.(*hclsyntax.Body)
		if !ok && bytes.Contains(text, []byte(`"encryption"`)) {
			// Without its keys, the push would leave the state on disk in the clear.
			return nil, errors.New("its encryption block is in JSON syntax")
		} else if !ok {
			continue
		}
		for _, b := range native.Blocks {
			if b.Type == "variable" || b.Type == "locals" {
				fmt.Fprintf(&conf, "%s\n", b.Range().SliceBytes(text))
			}
			for _, inner := range b.Body.Blocks {
				if b.Type == "terraform" && inner.Type == "encryption" {
					fmt.Fprintf(&conf, "terraform {\n%s\n}\n", inner.Range().SliceBytes(text))
				}
			}
		}
	}
	path, err := scratch.File("keys.tf", conf.Bytes())
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	encryptedFile := filepath.Join(dir, "terraform.tfstate")
	defer os.Remove(encryptedFile) // the directory goes too

	var flags config.Flags
	for _, file := range tf.Dir.VarFiles() {
		// The environment's flags come first, as these files do.
		flags = append(flags, config.Flag{Name: "var-file", Value: file, From: "TF_CLI_ARGS"})
	}
	for _, flag := range tf.LoadVariables() {
		if flag.Name == "var-file" {
			flag.Value = tf.Dir.Path(flag.Value)
		}
		flags = append(flags, flag)
	}
	options := tf.Options
	options.Dir = config.Dir{Root: dir, Data: dir, Chdir: dir}
	options.Env = tf.Env.Without("TF_DATA_DIR=").Without("TF_WORKSPACE=")
	inScratch := tfcli.New(options)
	if err := inScratch.Write(inScratch.Compose("state push", flags, "-"), bytes.NewReader(plain)); err != nil {
		return nil, err
	}
	// If the keys are for plans alone, the backup is not encrypted, but neither is the state.
	return os.ReadFile(encryptedFile)
}
