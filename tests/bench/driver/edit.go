package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	pintleDev  contender = "pintle dev"
	earlierDev contender = "pintle dev, earlier release"
)

type template struct {
	language, file string
	// Code to append, with a number that makes it new.
	edit string
}

var templates = []template{{"go", "main.go", "\nfunc init() { println(%d) }\n"}, {"python", "plugin.py", "\nEDIT = %d\n"}}

func editFigure(language string) string {
	return fmt.Sprintf("Save to swap, `pintle new --lang %s` (s)", language)
}

// edit times saves of each binary's own controller template.
func (b *bench) edit() {
	binaries, everyone := map[contender]string{pintleDev: b.path("bin", "pintle"), earlierDev: b.earlier}, []contender{pintleDev}
	if b.earlier != "" {
		everyone = append(everyone, earlierDev)
	}
	for _, template := range templates {
		sessions := map[contender]func() time.Duration{}
		for _, who := range everyone {
			save, stop := b.develop(binaries[who], template)
			defer stop()
			sessions[who] = save
		}
		alternate(b, everyone, func(who contender) { b.results.add(editFigure(template.language), who, sessions[who]().Seconds()) })
	}
}

// develop starts `pintle dev` in a new project. save edits it, and tells how long the swap took to come.
func (b *bench) develop(binary string, template template) (save func() time.Duration, stop func()) {
	dir := must(os.MkdirTemp("", "bench-"))
	project := filepath.Join(dir, "edited")
	create := exec.Command(binary, "new", "edited", "--kind", "controller", "--lang", template.language)
	create.Dir = dir
	if said, err := create.CombinedOutput(); err != nil {
		fail("%s new: %s", binary, said)
	}
	p := startProcess(b.ctx, exec.Command(binary, "dev", project, "--kubeconfig", b.cluster.kubeconfig), "")
	p.awaitLines("] started", 1)
	saves := 0
	save = func() time.Duration {
		p.awaitQuiet()
		file := filepath.Join(project, template.file)
		check(os.WriteFile(file, fmt.Appendf(must(os.ReadFile(file)), template.edit, time.Now().UnixNano()), 0o644))
		saved := time.Now()
		saves++
		return p.awaitLines("] swapped", saves).Sub(saved)
	}
	return save, func() {
		p.stop()
		check(os.RemoveAll(dir))
	}
}
