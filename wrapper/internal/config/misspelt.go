package config

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Variables are the names of tfmend's settings in the environment.
var Variables = []string{
	"TFMEND_TERRAFORM", "TFMEND_VERSION", "TFMEND_HOME", "TFMEND_MIRROR", "TFMEND_MIRROR_KEY",
	"TFMEND_REFRESH_COMMAND", "TFMEND_REFRESH_TIMEOUT", "TFMEND_REFRESH_EVERY", "TFMEND_RETRIES",
	"TFMEND_CLUSTER_CHANGE", "TFMEND_BACKUP_DIR", "TFMEND_SKIP", "TFMEND_OBSERVE", "TFMEND_RECORD",
	"TFMEND_LOG", "TFMEND_LOG_PATH",
}

// Misspelt describes each variable of environ whose name is nearly one of [Variables]. A name that is
// far from them all, such as TFMEND_ARCHIVE_URL, belongs to someone's script.
func Misspelt(environ []string) (lines []string) {
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		if meant := nearestVariable(name); meant != "" && meant != name {
			lines = append(lines, fmt.Sprintf("%s is not a setting, and has no effect; did you mean %s?", name, meant))
		}
	}
	slices.Sort(lines)
	return lines
}

// nearestVariable allows one wrong letter in three, and a name that is cut short or runs on.
func nearestVariable(name string) (nearest string) {
	typed, ours := letters(name)
	if !ours {
		return ""
	}
	least := 0
	for _, variable := range Variables {
		right, _ := letters(variable)
		distance := levenshtein.Distance(typed, right, nil)
		near := distance <= (len(right)+2)/3 ||
			strings.HasPrefix(typed, right) || len(typed) > 2 && strings.HasPrefix(right, typed)
		if near && (nearest == "" || distance < least) {
			nearest, least = variable, distance
		}
	}
	return nearest
}

// letters returns what follows TFMEND in a name, whatever its case and wherever it has underscores.
func letters(name string) (rest string, ours bool) {
	return strings.CutPrefix(strings.ToUpper(strings.ReplaceAll(name, "_", "")), "TFMEND")
}
