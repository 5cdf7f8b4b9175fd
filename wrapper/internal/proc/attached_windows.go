package proc

import "os"

// passDown has nothing to do, as there are no sidecars here.
func passDown([]*os.File) (release func()) { return func() {} }
