//go:build unix

package harness

import "os/exec"

// Command prepares a program to run in the project's directory and environment.
func (p *Project) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = p.Dir, p.Environ()
	return cmd
}

// TerraformCommand prepares plain Terraform.
func (p *Project) TerraformCommand(args ...string) *exec.Cmd {
	return p.Command(p.terraform, args...)
}

// TfmendCommand prepares tfmend.
func (p *Project) TfmendCommand(args ...string) *exec.Cmd {
	p.t.Helper()
	return p.Command(Tfmend(p.t), args...)
}

// Terraform runs plain Terraform to its end, with nothing on standard input.
func (p *Project) Terraform(args ...string) Result {
	p.t.Helper()
	return p.Run(p.TerraformCommand(args...))
}

// Tfmend runs tfmend to its end, with nothing on standard input.
func (p *Project) Tfmend(args ...string) Result {
	p.t.Helper()
	return p.Run(p.TfmendCommand(args...))
}

// Run runs a prepared command to its end and collects its output.
func (p *Project) Run(cmd *exec.Cmd) Result {
	p.t.Helper()
	process := p.newProcess(cmd)
	cmd.Stdout, cmd.Stderr = &process.stdout, &process.stderr
	return process.start().Wait()
}
