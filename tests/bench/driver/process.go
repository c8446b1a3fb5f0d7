package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	patience = 10 * time.Minute
	mebibyte = 1 << 20
)

// A process is one run of a contender.
type process struct {
	ctx     context.Context
	command *exec.Cmd
	metrics string
	started time.Time
	// Closed when its log has ended.
	ended    chan struct{}
	profiler *exec.Cmd

	mutex sync.Mutex
	log   []line
}

type line struct {
	text string
	at   time.Time
}

func (l line) wordAfter(text string) string {
	_, rest, _ := strings.Cut(l.text, text)
	word, _, _ := strings.Cut(rest, " ")
	return word
}

// In MiB.
type memory struct{ resident, anonymous, peak float64 }

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func startProcess(ctx context.Context, command *exec.Cmd, metrics string) *process {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	lines := bufio.NewScanner(must(command.StderrPipe()))
	command.Stdout = command.Stderr
	p := &process{ctx: ctx, command: command, metrics: metrics, started: time.Now(), ended: make(chan struct{})}
	check(command.Start())
	go func() {
		defer close(p.ended)
		for lines.Scan() {
			p.mutex.Lock()
			p.log = append(p.log, line{lines.Text(), time.Now()})
			p.mutex.Unlock()
		}
	}()
	return p
}

func (p *process) profileInto(file string) {
	p.profiler = exec.Command("perf", "record", "--quiet", "--freq=2000", "--output", file, "--pid", p.pid())
	check(p.profiler.Start())
}

// stop tells how long the process took to leave. It may be called again.
func (p *process) stop() time.Duration {
	asked := time.Now()
	_ = p.command.Process.Signal(syscall.SIGTERM)
	<-p.ended
	took := time.Since(asked)
	_ = p.command.Wait()
	if p.profiler != nil {
		_ = p.profiler.Wait()
	}
	return took
}

func (p *process) pid() string { return strconv.Itoa(p.command.Process.Pid) }

func (p *process) linesWith(text string) (found []line) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, line := range p.log {
		if strings.Contains(line.text, text) {
			found = append(found, line)
		}
	}
	return found
}

func (p *process) await(what string, interval time.Duration, condition func() bool) {
	for deadline := time.After(patience); !condition(); {
		select {
		case <-time.After(interval):
			continue
		case <-p.ctx.Done():
			check(context.Cause(p.ctx))
		case <-p.ended:
		case <-deadline:
		}
		var tail strings.Builder
		all := p.linesWith("")
		for _, line := range all[max(0, len(all)-10):] {
			tail.WriteString("\n  " + line.text)
		}
		fail("%s never got to %s; its log ends:%s", p.command.Path, what, &tail)
	}
}

// awaitLines tells when the last of count lines came.
func (p *process) awaitLines(text string, count int) time.Time {
	p.await("log "+text, 5*time.Millisecond, func() bool { return len(p.linesWith(text)) >= count })
	return p.linesWith(text)[count-1].at
}

// awaitQuiet waits until the process uses next to no CPU.
func (p *process) awaitQuiet() {
	const window = 300 * time.Millisecond
	before := -window
	p.await("rest", window, func() bool {
		now := p.cpu()
		used := now - before
		before = now
		return used < window/100
	})
}

// awaitReconciles looks only when the process rests, so that being asked costs it next to nothing.
func (p *process) awaitReconciles(count int) {
	p.await(strconv.Itoa(count)+" reconciles", 0, func() bool {
		p.awaitQuiet()
		return p.reconciles() >= count
	})
}

func (p *process) reconciles() int {
	return int(p.metric("controller_runtime_reconcile_total", `result="success"`))
}

func (p *process) metric(name, label string) float64 {
	return sumOf(scrape(http.DefaultClient, "http://"+p.metrics), name, label)
}

func scrape(client *http.Client, server string) string {
	response := must(client.Get(must(url.JoinPath(server, "metrics"))))
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// sumOf adds up the series of this name that have this label.
func sumOf(page, name, label string) (sum float64) {
	for series := range strings.Lines(page) {
		if strings.HasPrefix(series, name+"{") && strings.Contains(series, label) {
			fields := strings.Fields(series)
			sum += must(strconv.ParseFloat(fields[len(fields)-1], 64))
		}
	}
	return sum
}

// cpu is the user and system time of all its threads, past and present.
func (p *process) cpu() time.Duration {
	// As clock_getcpuclockid(3) makes it.
	clock := int32(^p.command.Process.Pid<<3 | 2)
	var used unix.Timespec
	check(unix.ClockGettime(clock, &used))
	return time.Duration(used.Nano())
}

func (p *process) memory() memory {
	status := string(must(os.ReadFile("/proc/" + p.pid() + "/status")))
	read := func(name string) float64 {
		_, rest, _ := strings.Cut(status, name+":")
		kibibytes, _, _ := strings.Cut(rest, "kB")
		return must(strconv.ParseFloat(strings.TrimSpace(kibibytes), 64)) / 1024
	}
	return memory{resident: read("VmRSS"), anonymous: read("RssAnon"), peak: read("VmHWM")}
}
