package proc

import (
	"io"
	"os"
	"sync"
	"time"
)

const (
	// pumpBuffer is what an ordinary pipe holds. A write of no more returns at
	// once, so that the user's reader takes a piece while tfmend scans it.
	pumpBuffer = 64 << 10
	// lingerTime is how long a silent channel is kept open after the command
	// ended. Only a background process that it left behind can be holding it.
	lingerTime = 500 * time.Millisecond
)

// Output is where a stream goes.
type Output struct {
	To io.Writer
	// If Like is a terminal, the process writes to one of the same size.
	Like *os.File
}

// pump copies one stream of a child to its destination as it comes.
type pump struct {
	Output
	ourEnd, childEnd *os.File
	release          func()
	done             chan struct{}

	mu        sync.Mutex // held while writing
	reads     int
	abandoned bool
}

func openPump(out Output) (p *pump, err error) {
	p = &pump{Output: out, done: make(chan struct{})}
	p.ourEnd, p.childEnd, p.release, err = openChannel(out.Like)
	return p, err
}

func (p *pump) copy() {
	defer close(p.done)
	buf := make([]byte, pumpBuffer)
	for {
		n, err := p.ourEnd.Read(buf)
		if !p.write(buf[:n]) || err != nil {
			return
		}
	}
}

func (p *pump) write(data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(data) > 0 && !p.abandoned {
		p.reads++
		// Reading goes on whatever the destination does, or the child would block.
		_, _ = p.To.Write(data)
	}
	return !p.abandoned
}

// drain returns once all that the child wrote has been copied.
func (p *pump) drain() {
	_ = p.childEnd.Close()
	defer p.release()
	for seen := -1; ; {
		select {
		case <-p.done:
			_ = p.ourEnd.Close()
			return
		case <-time.After(lingerTime):
		}
		p.mu.Lock()
		p.abandoned, seen = p.reads == seen, p.reads
		p.mu.Unlock()
		if p.abandoned {
			return
		}
	}
}
