package proc

import "io"

// A Gate is for a command that starts before it is known to be wanted. The command's
// output waits in its pipes until the gate is opened or shut, which must happen once.
type Gate struct{ opened, shut chan struct{} }

// NewGate returns a gate that is neither open nor shut.
func NewGate() *Gate { return &Gate{make(chan struct{}), make(chan struct{})} }

// Open lets the output through, from its first byte.
func (g *Gate) Open() { close(g.opened) }

// Shut discards the output, and asks the command to stop gracefully. Windows cannot
// ask that of one process, so there the command runs to its end.
func (g *Gate) Shut() { close(g.shut) }

// passes waits for the decision.
func (g *Gate) passes() bool {
	select {
	case <-g.opened:
		return true
	case <-g.shut:
		return false
	}
}

// hold puts an output behind the gate, if there is one.
func (g *Gate) hold(out Output) Output {
	if g != nil {
		out.To = gatedWriter{g, out.To}
	}
	return out
}

type gatedWriter struct {
	gate *Gate
	to   io.Writer
}

func (w gatedWriter) Write(data []byte) (int, error) {
	if !w.gate.passes() {
		return len(data), nil
	}
	return w.to.Write(data)
}
