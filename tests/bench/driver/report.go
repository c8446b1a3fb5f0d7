package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

type results struct{ figures []*figure }

// A figure is one thing that was measured. Less is better.
type figure struct {
	Name    string                  `json:"name"`
	Medians map[contender]float64   `json:"medians"`
	Runs    map[contender][]float64 `json:"runs"`
}

func (r *results) find(name string) *figure {
	if index := slices.IndexFunc(r.figures, func(f *figure) bool { return f.Name == name }); index >= 0 {
		return r.figures[index]
	}
	return nil
}

func (r *results) add(name string, who contender, value float64) {
	log.Printf("  %s, %s: %s", name, who, rounded(value))
	f := r.find(name)
	if f == nil {
		f = &figure{name, map[contender]float64{}, map[contender][]float64{}}
		r.figures = append(r.figures, f)
	}
	f.Runs[who] = append(f.Runs[who], value)
	sorted := slices.Sorted(slices.Values(f.Runs[who]))
	f.Medians[who] = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// median is NaN for what was not measured.
func (r *results) median(name string, who contender) float64 {
	if f := r.find(name); f != nil && f.Runs[who] != nil {
		return f.Medians[who]
	}
	return math.NaN()
}

// ratio is to whichever way of running controller-runtime natively did better on this figure.
func (r *results) ratio(name string, who contender) float64 {
	best := r.median(name, controllerRuntime)
	if listing := r.median(name, controllerRuntimeListing); listing < best {
		best = listing
	}
	return r.median(name, who) / best
}

// report prints Markdown, and writes that and JSON into the bench's folder.
func (b *bench) report() {
	r := b.results
	targets := slices.DeleteFunc(r.targets(), func(t target) bool { return math.IsNaN(t.Value) })
	rows := [][]string{{"Target", "Measured", "At most", "Holds"}}
	for _, t := range targets {
		switch {
		case t.Limit == 0:
			rows = append(rows, []string{t.Name, rounded(t.Value), "", ""})
		case t.Value <= t.Limit:
			rows = append(rows, []string{t.Name, rounded(t.Value), fmt.Sprint(t.Limit), "yes"})
		default:
			rows = append(rows, []string{t.Name, rounded(t.Value), fmt.Sprint(t.Limit), "**no**"})
		}
	}
	page := table(rows) +
		r.table(pintle, controllerRuntime, controllerRuntimeListing, kube, bareFetch, pintleByHand, pintleAsAccount) +
		r.table(hostedPeer, controllerRuntime, controllerRuntimeListing) + r.table(languages...) +
		r.table(pintleDev, earlierDev)
	fmt.Print(page)
	check(os.WriteFile(b.path("results.md"), []byte(page), 0o644))
	all := object{"figures": r.figures, "targets": targets}
	check(os.WriteFile(b.path("results.json"), must(json.MarshalIndent(all, "", "  ")), 0o644))
	log.Print("every run is in ", b.path("results.json"))
}

// table has the figures that the first of these contenders has.
func (r *results) table(columns ...contender) string {
	rows := [][]string{{"Median"}}
	for _, who := range columns {
		rows[0] = append(rows[0], string(who))
	}
	for _, f := range r.figures {
		if f.Runs[columns[0]] == nil {
			continue
		}
		row := []string{f.Name}
		for _, who := range columns {
			row = append(row, rounded(r.median(f.Name, who)))
		}
		rows = append(rows, row)
	}
	return table(rows)
}

func table(rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	var text strings.Builder
	for number, row := range rows {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if number == 0 {
			text.WriteString("|---" + strings.Repeat("|--:", len(row)-1) + "|\n")
		}
	}
	return text.String() + "\n"
}

// rounded keeps three significant digits, and every digit before the point.
func rounded(value float64) string {
	switch {
	case math.IsNaN(value):
		return ""
	case value == 0 || value >= 100:
		return thousands(int(math.Round(value)))
	}
	return strconv.FormatFloat(value, 'f', 2-int(math.Floor(math.Log10(math.Abs(value)))), 64)
}

func thousands(number int) string {
	if number < 1000 {
		return strconv.Itoa(number)
	}
	return fmt.Sprintf("%s,%03d", thousands(number/1000), number%1000)
}

func withoutUnit(figure string) string { return figure[:strings.LastIndex(figure, " (")] }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }
