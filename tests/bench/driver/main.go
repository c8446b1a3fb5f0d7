// Command driver measures Pintle beside its peers, on one API server. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// A bench is one run of the driver.
type bench struct {
	ctx     context.Context
	cluster *cluster
	results *results
	// Has the programs and components, and keeps the compile cache and the output.
	dir     string
	runs    int
	profile bool
	without *regexp.Regexp
	// The path of another release's binary, or empty.
	earlier string
}

// In this order, since Pods are only ever added.
var scenarios = []struct {
	name string
	run  func(*bench)
}{
	{"idle", (*bench).idle},
	{"crowd", (*bench).crowd},
	{"edit", (*bench).edit},
	{"tenants", (*bench).tenants},
	{"converge", (*bench).converge},
	{"shards", (*bench).shards},
	{"widgets", (*bench).syncWidgets},
	{"wake", (*bench).wake},
	{"webhooks", (*bench).webhooks},
	{"pods-2000", func(b *bench) { b.pods(2_000) }},
	{"languages", (*bench).languages},
	{"pods-20000", func(b *bench) { b.pods(headlinePods) }},
	{"pods-50000", func(b *bench) { b.pods(50_000) }},
}

func main() {
	dir := flag.String("dir", "", "the folder that scripts/bench filled")
	only := flag.String("only", "", "run only the scenarios that match this regular expression")
	without := flag.String("without", "^$", "leave out the contenders that match this regular expression")
	runs := flag.Int("runs", 3, "how often each contender runs each scenario")
	profile := flag.Bool("profile", false, "record each run of Pintle with perf, into DIR/profiles")
	earlier := flag.String("earlier", "", "the absolute path of an earlier release's pintle, for the scenario edit")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	b := &bench{ctx: ctx, results: &results{}, dir: *dir, runs: *runs, profile: *profile, earlier: *earlier}
	if err := b.run(*only, *without); err != nil {
		log.Fatal("error: ", err)
	}
}

func (b *bench) run(only, without string) (err error) {
	defer catch(&err)
	wanted := must(regexp.Compile(only))
	b.without = must(regexp.Compile(without))
	b.dir = must(filepath.Abs(b.dir))
	b.cluster = startCluster(b.ctx, b.path("bin", "etcd"))
	defer b.cluster.stop()
	// What was measured before a failure is still worth having.
	defer b.report()
	for _, scenario := range scenarios {
		if wanted.MatchString(scenario.name) {
			log.Print(scenario.name)
			scenario.run(b)
		}
	}
	if len(b.results.figures) == 0 {
		fail("no scenario matches %q", only)
	}
	return nil
}

func (b *bench) path(parts ...string) string {
	return filepath.Join(b.dir, filepath.Join(parts...))
}

// alternate has the contenders take turns, with another one first in each round.
func alternate[T any](b *bench, contenders []T, measure func(T)) {
	for round := range b.runs {
		first := round % len(contenders)
		for _, contender := range slices.Concat(contenders[first:], contenders[:first]) {
			if !b.without.MatchString(fmt.Sprint(contender)) {
				measure(contender)
			}
		}
	}
}

// A failure ends the whole run, as t.Fatal ends a test: by a panic, so that deferred calls stop the processes.
type failure struct{ error }

func fail(format string, arguments ...any) { panic(failure{fmt.Errorf(format, arguments...)}) }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	default:
		panic(cause)
	}
}
