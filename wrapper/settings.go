package wrapper

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"tfmend/installer"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/watch"
)

// settings holds the values of tfmend's variables.
type settings struct {
	watch.Settings
	installer installer.Config
	// record and skip are TFMEND_RECORD and TFMEND_SKIP. The second is not checked here,
	// since it may name a team's rule.
	record, skip string
	log          *zap.Logger
	// bad says what is wrong with any of the values, which are usable all the same.
	bad []error
}

const maxRetries = 10

// readSettings reads the environment. An empty variable means the default.
func readSettings() settings {
	s := settings{record: os.Getenv("TFMEND_RECORD"), skip: os.Getenv("TFMEND_SKIP")}
	s.installer = installer.Config{
		Terraform: os.Getenv("TFMEND_TERRAFORM"),
		Version:   os.Getenv("TFMEND_VERSION"),
		Home:      os.Getenv("TFMEND_HOME"),
		Mirror:    os.Getenv("TFMEND_MIRROR"),
		MirrorKey: os.Getenv("TFMEND_MIRROR_KEY"),
	}
	s.Refresher.Command, s.Retries = os.Getenv("TFMEND_REFRESH_COMMAND"), 1
	var err error
	if s.log, err = newLogger(os.Getenv("TFMEND_LOG"), os.Getenv("TFMEND_LOG_PATH")); err != nil {
		s.bad = append(s.bad, err)
	}
	read := func(name, allowed string, take func(value string) (ok bool)) {
		if value := os.Getenv(name); value != "" && !take(value) {
			s.bad = append(s.bad, fmt.Errorf("%s in the environment is %q; it must be %s", name, value, allowed))
		}
	}
	read("TFMEND_CLUSTER_CHANGE", "explain, stage or drain", func(value string) bool {
		s.ClusterChange = value
		return slices.Contains([]string{"explain", "stage", "drain"}, value)
	})
	read("TFMEND_REFRESH_TIMEOUT", "a duration such as 45s or 5m", func(value string) bool {
		s.Refresher.Timeout, err = time.ParseDuration(value)
		return err == nil && s.Refresher.Timeout > 0
	})
	read("TFMEND_REFRESH_EVERY", "off, or a duration such as 10m", func(value string) bool {
		s.Refresher.Off = value == "off"
		s.Refresher.Every, err = time.ParseDuration(value)
		return s.Refresher.Off || err == nil && s.Refresher.Every > 0
	})
	read("TFMEND_RETRIES", fmt.Sprint("a whole number from 0 to ", maxRetries), func(value string) bool {
		s.Retries, err = strconv.Atoi(value)
		return err == nil && s.Retries >= 0 && s.Retries <= maxRetries
	})
	read("TFMEND_OBSERVE", "1 or 0", func(value string) bool {
		s.Observe, err = strconv.ParseBool(value)
		return err == nil
	})
	return s
}

// backupDirs returns where backups, journals and a rescue's records go: the user's directory
// for them, and failing that, the module's.
func backupDirs(dir config.Dir) state.BackupDirs {
	fallback := filepath.Join(dir.Data, "tfmend", "backups")
	if own := backupDir(); own != "" {
		return state.BackupDirs{own, fallback}
	}
	return state.BackupDirs{fallback}
}

// backupDir returns "" if there is no home to put it in.
func backupDir() string {
	if given := os.Getenv("TFMEND_BACKUP_DIR"); given != "" {
		dir, _ := filepath.Abs(given) // fails only without a working directory
		return dir
	}
	base := os.Getenv("XDG_STATE_HOME")
	if runtime.GOOS == "windows" {
		// The cache, with the installed versions, is LocalAppData\tfmend.
		if local := os.Getenv("LocalAppData"); local != "" {
			base = filepath.Join(local, "State")
		}
	} else if home, err := os.UserHomeDir(); err == nil && !filepath.IsAbs(base) {
		base = filepath.Join(home, ".local", "state")
	}
	if !filepath.IsAbs(base) {
		return ""
	}
	return filepath.Join(base, "tfmend")
}

// newLogger returns a usable logger even with an error.
func newLogger(kind, path string) (*zap.Logger, error) {
	level, encoder := zap.DebugLevel, zapcore.NewConsoleEncoder
	switch strings.ToLower(kind) {
	case "", "off":
		return zap.NewNop(), nil
	case "json":
		encoder = zapcore.NewJSONEncoder
	case "trace", "debug":
	case "info":
		level = zap.InfoLevel
	case "warn":
		level = zap.WarnLevel
	case "error":
		level = zap.ErrorLevel
	default:
		return zap.NewNop(), fmt.Errorf("TFMEND_LOG in the environment is %q; "+
			"it must be trace, debug, info, warn, error, json or off", kind)
	}
	to := os.Stderr
	if path != "" {
		var err error
		if to, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return zap.NewNop(), fmt.Errorf(
				"TFMEND_LOG_PATH in the environment must name a file that can be written: %w", err)
		}
	}
	conf := zap.NewProductionEncoderConfig()
	conf.EncodeTime = zapcore.ISO8601TimeEncoder
	return zap.New(zapcore.NewCore(encoder(conf), zapcore.Lock(to), level)).Named("tfmend"), nil
}
