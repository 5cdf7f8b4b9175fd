package wrapper

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"tfmend/installer"
)

// Settings holds the raw values of tfmend's variables. An empty one means the default.
type Settings struct {
	// Version is tfmend's own.
	Version string
	// Installer's Notify, Progress and Log are filled in by [Run].
	Installer installer.Config

	RefreshCommand string // TFMEND_REFRESH_COMMAND
	RefreshTimeout string // TFMEND_REFRESH_TIMEOUT
	ClusterChange  string // TFMEND_CLUSTER_CHANGE
	BackupDir      string // TFMEND_BACKUP_DIR
	Skip           string // TFMEND_SKIP
	Log            string // TFMEND_LOG
	LogPath        string // TFMEND_LOG_PATH
}

// check validates what can be without reading a file. TFMEND_SKIP cannot: it
// may name a team's rule.
func (s Settings) check() error {
	if !slices.Contains([]string{"", "explain", "stage", "drain"}, s.ClusterChange) {
		return fmt.Errorf("TFMEND_CLUSTER_CHANGE in the environment is %q; it must be explain, stage or drain", s.ClusterChange)
	}
	if d, err := time.ParseDuration(cmp.Or(s.RefreshTimeout, "1s")); err != nil || d <= 0 {
		return fmt.Errorf("TFMEND_REFRESH_TIMEOUT in the environment is %q; it must be a duration such as 45s or 5m", s.RefreshTimeout)
	}
	return nil
}

// backupDir returns "" if there is no home to put it in.
func (s Settings) backupDir() string {
	if s.BackupDir != "" {
		dir, _ := filepath.Abs(s.BackupDir) // fails only without a working directory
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

// logger returns a usable logger even with an error.
func (s Settings) logger() (*zap.Logger, error) {
	level, encoder := zap.DebugLevel, zapcore.NewConsoleEncoder
	switch strings.ToLower(s.Log) {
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
		return zap.NewNop(), fmt.Errorf("TFMEND_LOG in the environment is %q; it must be trace, debug, info, warn, error, json or off", s.Log)
	}
	to := os.Stderr
	if s.LogPath != "" {
		var err error
		if to, err = os.OpenFile(s.LogPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return zap.NewNop(), fmt.Errorf("TFMEND_LOG_PATH in the environment must name a file that can be written: %w", err)
		}
	}
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.ISO8601TimeEncoder
	return zap.New(zapcore.NewCore(encoder(config), zapcore.Lock(to), level)).Named("tfmend"), nil
}
