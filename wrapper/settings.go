package wrapper

import (
	"cmp"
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
)

// Settings holds the raw values of tfmend's variables. An empty one means the default.
type Settings struct {
	// Version is tfmend's own.
	Version string
	// Installer's Notify, Progress and Log are filled in by [Run].
	Installer installer.Config

	RefreshCommand string // TFMEND_REFRESH_COMMAND
	RefreshTimeout string // TFMEND_REFRESH_TIMEOUT
	RefreshEvery   string // TFMEND_REFRESH_EVERY
	Retries        string // TFMEND_RETRIES
	Observe        string // TFMEND_OBSERVE
	Record         string // TFMEND_RECORD
	ClusterChange  string // TFMEND_CLUSTER_CHANGE
	BackupDir      string // TFMEND_BACKUP_DIR
	Skip           string // TFMEND_SKIP
	Log            string // TFMEND_LOG
	LogPath        string // TFMEND_LOG_PATH
}

// values holds the settings that are not text.
type values struct {
	log *zap.Logger
	// refreshTimeout is 0 for the default.
	refreshTimeout time.Duration
	// refreshEvery is 0 unless a duration is given.
	refreshEvery time.Duration
	retries      int
	observe      bool
}

const maxRetries = 10

// parse returns the values, which are usable even beside errors. TFMEND_SKIP is not
// checked here, since it may name a team's rule.
func (s Settings) parse() (v values, bad []error) {
	require := func(ok bool, name, value, allowed string) {
		if !ok {
			bad = append(bad, fmt.Errorf("%s in the environment is %q; it must be %s", name, value, allowed))
		}
	}
	var err error
	if v.log, err = s.logger(); err != nil {
		bad = append(bad, err)
	}
	require(slices.Contains([]string{"", "explain", "stage", "drain"}, s.ClusterChange),
		"TFMEND_CLUSTER_CHANGE", s.ClusterChange, "explain, stage or drain")
	v.refreshTimeout, _ = time.ParseDuration(s.RefreshTimeout) // an error leaves it 0
	require(s.RefreshTimeout == "" || v.refreshTimeout > 0, "TFMEND_REFRESH_TIMEOUT", s.RefreshTimeout,
		"a duration such as 45s or 5m")
	v.refreshEvery, _ = time.ParseDuration(s.RefreshEvery) // an error leaves it 0
	require(s.RefreshEvery == "" || s.RefreshEvery == "off" || v.refreshEvery > 0,
		"TFMEND_REFRESH_EVERY", s.RefreshEvery, "off, or a duration such as 10m")
	v.retries, err = strconv.Atoi(cmp.Or(s.Retries, "1"))
	require(err == nil && v.retries >= 0 && v.retries <= maxRetries, "TFMEND_RETRIES", s.Retries,
		fmt.Sprint("a whole number from 0 to ", maxRetries))
	v.observe, err = strconv.ParseBool(cmp.Or(s.Observe, "0"))
	require(err == nil, "TFMEND_OBSERVE", s.Observe, "1 or 0")
	return v, bad
}

// backupDirs returns where backups, journals and a rescue's records go: the user's directory
// for them, and failing that, the module's.
func (s Settings) backupDirs(dir config.Dir) state.BackupDirs {
	fallback := filepath.Join(dir.Data, "tfmend", "backups")
	if own := s.backupDir(); own != "" {
		return state.BackupDirs{own, fallback}
	}
	return state.BackupDirs{fallback}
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
		return zap.NewNop(), fmt.Errorf("TFMEND_LOG in the environment is %q; "+
			"it must be trace, debug, info, warn, error, json or off", s.Log)
	}
	to := os.Stderr
	if s.LogPath != "" {
		var err error
		if to, err = os.OpenFile(s.LogPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return zap.NewNop(), fmt.Errorf(
				"TFMEND_LOG_PATH in the environment must name a file that can be written: %w", err)
		}
	}
	conf := zap.NewProductionEncoderConfig()
	conf.EncodeTime = zapcore.ISO8601TimeEncoder
	return zap.New(zapcore.NewCore(encoder(conf), zapcore.Lock(to), level)).Named("tfmend"), nil
}
