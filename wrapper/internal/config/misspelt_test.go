package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestMisspeltVariables(t *testing.T) {
	for name, meant := range map[string]string{
		"TFMEND_OBSERV":       "TFMEND_OBSERVE",
		"TFMEND_OBSREVE":      "TFMEND_OBSERVE",
		"TFMEND_OBSERVE_ONLY": "TFMEND_OBSERVE",
		"TF_MEND_OBSERVE":     "TFMEND_OBSERVE",
		"TFMEND_RETRY":        "TFMEND_RETRIES",
		"TFMEND_REFRESH_CMD":  "TFMEND_REFRESH_COMMAND",
		"TFMEND_LOGPATH":      "TFMEND_LOG_PATH",

		"TFMEND_OBSERVE": "", "TFMEND_LOG_PATH": "", "TFMEND": "", "TFENV_VERSION": "", "TFMEND_TAG": "",
		"TFMEND_ARCHIVE": "", "TFMEND_ARCHIVE_URL": "", "TFMEND_TEST_CACHE": "", "TFMEND_INTERNAL_TRAIL": "",
	} {
		got := strings.Join(Misspelt([]string{"PATH=/bin", name + "=hunter2"}), "\n")
		want := name + " is not a setting, and has no effect; did you mean " + meant + "?"
		if meant == "" {
			want = ""
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestVariablesAreThoseOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(TFMEND_\\w+)`").FindAllSubmatch(page, -1) {
		documented = append(documented, string(row[1]))
	}
	if !slices.Equal(documented, Variables) {
		t.Errorf("the manual has %q, and the code %q", documented, Variables)
	}
}
