package relay

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/report"
)

// providerLog writes what providers log where Terraform would have, as it cannot read a reattached provider's stderr.
type providerLog struct {
	to   io.Writer
	file *os.File
	// least is an index into levels.
	least int
	json  bool
}

var levels = []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR"}

// newProviderLog returns nil if those logs are off.
func newProviderLog(env config.Env, say *report.Reporter) *providerLog {
	level := strings.ToUpper(cmp.Or(env.Get("TF_LOG_PROVIDER"), env.Get("TF_LOG"), "OFF"))
	if level == "OFF" {
		return nil
	}
	// Terraform takes any other word for TRACE.
	l := &providerLog{
		to: say.Console.Stderr(), least: max(slices.Index(levels, level), 0),
		json: strings.EqualFold(env.Get("TF_LOG"), "JSON"),
	}
	if file, err := os.OpenFile(env.Get("TF_LOG_PATH"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666); err == nil {
		l.to, l.file = file, file
	}
	return l
}

// write takes a line, which is a JSON object, or text that may start with its level in brackets.
func (l *providerLog) write(binary, line string) {
	level := "DEBUG"
	if !strings.HasPrefix(line, "{") || !gjson.Valid(line) {
		if i := slices.IndexFunc(levels, func(l string) bool { return strings.HasPrefix(line, "["+l+"]") }); i >= 0 {
			level = levels[i]
		}
		line, _ = sjson.Set("{}", `\@message`, line) // the paths are constants
	}
	level = cmp.Or(strings.ToUpper(gjson.Get(line, `\@level`).Str), level)
	if slices.Index(levels, level) < l.least {
		return
	}
	if l.json {
		line, _ = sjson.Set(line, `\@level`, strings.ToLower(level))
		line, _ = sjson.Set(line, `\@module`, "provider."+binary)
		line, _ = sjson.Set(line, `\@timestamp`, time.Now().Format("2006-01-02T15:04:05.000000Z07:00"))
		fmt.Fprintln(l.to, line)
		return
	}
	var fields []string
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		if !slices.Contains([]string{"@level", "@message", "@timestamp"}, key.Str) {
			fields = append(fields, key.Str+"="+value.Raw)
		}
		return true
	})
	text := strings.TrimSuffix(gjson.Get(line, `\@message`).Str+": "+strings.Join(fields, " "), ": ")
	fmt.Fprintf(l.to, "%s %-7s provider.%s: %s\n",
		time.Now().Format("2006-01-02T15:04:05.000Z0700"), "["+level+"]", binary, text)
}

func (l *providerLog) close() {
	if l != nil && l.file != nil {
		_ = l.file.Close() // a log that cannot be written fails nothing
	}
}
