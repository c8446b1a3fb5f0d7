package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var words = strings.Fields(`account alert audit auth basket batch billing broker cache catalog checkout cluster
	config consumer coupon delivery device email event export feature feed fraud gateway graph image index ingest
	inventory invoice ledger license login media metric mobile model notify offer order partner payment policy price
	profile proxy queue quota rating refund region render report review risk route scheduler search session shipping
	storage stream support sync tax tenant ticket token trace upload user vault video wallet warehouse webhook worker`)

// A random makes up the parts of objects, the same in every run.
type random struct{ *rand.Rand }

func seeded(seed uint64) random { return random{rand.New(rand.NewPCG(seed, 0))} }

func (r random) between(least, most int) int { return least + r.IntN(most-least+1) }

func (r random) chance(percent int) bool { return r.IntN(100) < percent }

func (r random) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r random) word() string { return r.pick(words...) }

func (r random) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

func (r random) hex(length int) string { return r.text("0123456789abcdef", length) }

// suffix is what Kubernetes appends to a generated name.
func (r random) suffix(length int) string { return r.text("bcdfghjklmnpqrstvwxz2456789", length) }

func (r random) uid() types.UID {
	return types.UID(strings.Join([]string{r.hex(8), r.hex(4), r.hex(4), r.hex(4), r.hex(12)}, "-"))
}

func (r random) version() string { return fmt.Sprintf("v%d.%d.%d", r.IntN(9), r.IntN(40), r.IntN(20)) }

func (r random) image(name string) string {
	return fmt.Sprintf("registry.example.com/%s/%s:%s", r.word(), name, r.version())
}

func (r random) variable() (name, value string) {
	name = strings.ToUpper(r.word() + "_" + r.word() + "_" + r.pick("url", "timeout", "mode", "id", "limit"))
	address := fmt.Sprintf("http://%s-%s.%s.svc:%d", r.word(), r.word(), r.word(), r.between(1024, 9999))
	return name, r.pick(address, r.hex(16), r.word(), fmt.Sprint(r.IntN(10_000)), "true")
}

func (r random) moment() metav1.Time {
	return metav1.NewTime(time.Date(2026, 1, 1, 0, 0, r.IntN(200*24*60*60), 0, time.UTC))
}
