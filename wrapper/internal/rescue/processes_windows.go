package rescue

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/windows"
)

// listProcesses lists those of every user.
func listProcesses() (all []process, err error) {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return nil, err
	}
	defer windows.Close(snapshot) //nolint:errcheck // it was only read
	p := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &p); err == nil; err = windows.Process32Next(snapshot, &p) {
		name := windows.UTF16ToString(p.ExeFile[:])
		all = append(all, process{pid: int(p.ProcessID), parent: int(p.ParentProcessID), name: name})
	}
	if errors.Is(err, windows.ERROR_NO_MORE_FILES) {
		return all, nil
	}
	return nil, err
}

func describeProcess(int) (invocation, error) { return invocation{}, errors.ErrUnsupported }
