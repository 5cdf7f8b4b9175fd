package plugincache

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"tfmend/internal/lazy"
)

// setting matches the argument in both syntaxes of a CLI configuration. That is the first version of
// HCL, which the parser that tfmend links does not read.
var setting = lazy.Regexp(`(?m)(?:^|[{,])\s*"?plugin_cache_dir"?\s*[=:]\s*("(?:[^"\\\n]|\\.)*")`)

// Find returns the cache's directory as Terraform's settings give it, or "" if they name none.
func Find(getenv func(string) string) string {
	if dir := getenv("TF_PLUGIN_CACHE_DIR"); dir != "" {
		return dir
	}
	for _, path := range configFiles(getenv) {
		text, _ := os.ReadFile(path) // most are absent, and Terraform reports one that it cannot read
		if len(text) == 0 {
			continue
		}
		if found := setting().FindSubmatch(text); found != nil {
			dir, _ := strconv.Unquote(string(found[1])) // likewise
			return os.Expand(dir, getenv)
		}
	}
	return ""
}

// configFiles lists Terraform's CLI configuration files, the one that wins first.
func configFiles(getenv func(string) string) []string {
	if named := cmp.Or(getenv("TF_CLI_CONFIG_FILE"), getenv("TERRAFORM_CONFIG")); named != "" {
		return []string{named}
	}
	home, main, dir := getenv("HOME"), ".terraformrc", ".terraform.d"
	if runtime.GOOS == "windows" {
		home, main, dir = getenv("APPDATA"), "terraform.rc", "terraform.d"
	}
	if home == "" {
		return nil
	}
	others, _ := filepath.Glob(filepath.Join(home, dir, "*.tfrc*")) // fails only for a bad pattern
	return append([]string{filepath.Join(home, main)}, others...)
}
