package kafkatest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child process whose stdout and stderr are captured.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}

	mutex  sync.Mutex
	output bytes.Buffer
}

// StartProcess starts program. Its environment is that of this process without the RELAY_ variables, plus variables.
func StartProcess(variables map[string]string, program string, arguments ...string) (*Process, error) {
	p := &Process{
		command: exec.Command(program, arguments...), //nolint:noctx // Kill ends it
		exited:  make(chan struct{}),
	}
	p.command.Env = slices.DeleteFunc(
		os.Environ(),
		func(variable string) bool { return strings.HasPrefix(variable, "RELAY_") },
	)
	for name, value := range variables {
		p.command.Env = append(p.command.Env, name+"="+value)
	}
	p.command.Stdout = p
	p.command.Stderr = p
	p.command.SysProcAttr = killOnParentExit()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // Wait reports the exit code
		close(p.exited)
	}()
	return p, nil
}

func (p *Process) Write(text []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.Write(text)
}

// Output returns the combined stdout and stderr so far.
func (p *Process) Output() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.String()
}

// PID returns the process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends signal. It has no effect after the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Kill sends SIGKILL and waits for the process to exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, or -1 if a signal ended the process.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.exited:
		return p.command.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("%s is still running: %w", p.command.Path, ctx.Err())
	}
}

// GetFinalCPUTime returns the user and system time of a process that has exited.
func (p *Process) GetFinalCPUTime() time.Duration {
	return p.command.ProcessState.UserTime() + p.command.ProcessState.SystemTime()
}
