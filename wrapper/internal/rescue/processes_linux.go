package rescue

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tfmend/wrapper/internal/config"
)

func listProcesses() (all []process, err error) {
	now, uptime := time.Now(), unix.Timespec{}
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return nil, err
	}
	booted := now.Add(-time.Duration(uptime.Nano()))
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notProcess := strconv.Atoi(entry.Name())
		info, ended := entry.Info()
		if notProcess != nil || ended != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		// The line is "PID (NAME) STATE PARENT …", and the name may hold anything. The 20th field after it is the
		// start, in hundredths of a second since the boot.
		stat := strings.Join(readProc(pid, "stat"), "")
		fields, args := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]), readProc(pid, "cmdline")
		if len(fields) >= 20 && len(args) > 0 {
			parent, _ := strconv.Atoi(fields[1])             // 0 is nobody's pid
			ticks, _ := strconv.ParseInt(fields[19], 10, 64) // the boot is before any lock
			started := booted.Add(time.Duration(ticks) * 10 * time.Millisecond)
			all = append(all, process{pid, parent, filepath.Base(args[0]), started})
		}
	}
	return all, err
}

func describeProcess(pid int) (invocation, error) {
	link := fmt.Sprintf("/proc/%d/cwd", pid)
	dir, err1 := os.Readlink(link)
	theirs, err2 := os.Stat(link)
	ours, err3 := os.Stat(dir)
	env := config.Env(readProc(pid, "environ"))
	// This is read last, so that the end of the process is not taken for a failure of the reads above.
	args := readProc(pid, "cmdline")
	if len(args) == 0 {
		return invocation{}, errEnded
	}
	err := cmp.Or(err1, err2, err3)
	if err == nil && !os.SameFile(theirs, ours) {
		err = errors.New("it sees another file system")
	}
	return invocation{args[1:], dir, env.Get("TF_DATA_DIR")}, err
}

// readProc returns the strings in one of a process's files, and none if the process has ended.
func readProc(pid int, name string) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}
