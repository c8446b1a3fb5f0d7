package abi

import (
	"runtime"
	"unsafe"
)

var (
	// lent keeps alive what the host wrote into, while only integers point there.
	lent []unsafe.Pointer
	// drops gives back the handles of the call in progress.
	drops []func(int)

	// The WASI adapter takes two pages for itself, before Go has a heap.
	early     [2 << 16 / 8]uint64
	earlyUsed uintptr
	heapReady bool
)

func init() { heapReady = true }

// Allocate returns memory, aligned for any WIT type, that lasts until the pinner lets go of it.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	pointer := words(size)
	pinner.Pin(pointer)
	return pointer
}

func words(size uintptr) unsafe.Pointer {
	if size == 0 {
		return nil
	}
	return unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))
}

// Unpin leaves all that the host wrote to the garbage collector.
func Unpin() {
	clear(lent)
	lent = lent[:0]
}

// Adopt does the same for the host's latest answer alone, so that a call may read more in all than
// fits in memory at once.
func Adopt(data *byte) {
	if last := len(lent) - 1; last >= 0 && lent[last] == unsafe.Pointer(data) {
		lent[last] = nil
		lent = lent[:last]
	}
}

// AtEndOfCall takes the place of [runtime.AddCleanup] in the bindings.
func AtEndOfCall(_ any, drop func(int), _ int) {
	drops = append(drops, drop)
}

// EndCall frees what the call was given.
func EndCall() {
	for _, drop := range drops {
		drop(0)
	}
	clear(drops)
	drops = drops[:0]
	Unpin()
}

// The host calls this for room for each string and list that it hands over. No import may be called
// meanwhile, but an allocation can start a collection, which reads the clock and lets other
// goroutines run. So the collector is held off, and the clock with it.
//
//go:wasmexport cabi_realloc
func realloc(old unsafe.Pointer, oldSize, _, size uintptr) unsafe.Pointer {
	if !heapReady {
		pointer := unsafe.Pointer(&early[earlyUsed : earlyUsed+(size+7)/8][0])
		earlyUsed += (size + 7) / 8
		return pointer
	}
	pauseClock(true)
	procPin()
	pointer := words(size)
	copy(unsafe.Slice((*byte)(pointer), size), unsafe.Slice((*byte)(old), oldSize))
	lent = append(lent, pointer)
	procUnpin()
	pauseClock(false)
	return pointer
}

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// The runtime keeps these two open to linkname, and promises not to change them.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()
