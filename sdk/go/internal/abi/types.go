// Package abi is what wit-bindgen's output stands on: WIT's generic types, handles, and the
// memory that the host writes into. The generator dictates most names.
package abi

const (
	OptionNone uint8 = iota
	OptionSome
)

const (
	ResultOk uint8 = iota
	ResultErr
)

type Unit struct{}

type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

type Option[T any] struct {
	tag   uint8
	value T
}

func None[T any]() Option[T]        { return Option[T]{} }
func Some[T any](value T) Option[T] { return Option[T]{OptionSome, value} }

func (o Option[T]) Tag() uint8     { return o.tag }
func (o Option[T]) Some() T        { return o.value }
func (o Option[T]) Get() (T, bool) { return o.value, o.tag == OptionSome }

type Result[T, E any] struct {
	tag   uint8
	value T
	err   E
}

func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{tag: ResultOk, value: value} }
func Err[T, E any](err E) Result[T, E]  { return Result[T, E]{tag: ResultErr, err: err} }

func (r Result[T, E]) Tag() uint8 { return r.tag }
func (r Result[T, E]) Ok() T      { return r.value }
func (r Result[T, E]) Err() E     { return r.err }

// Handle stands for something in the host. Zero means that it was given back.
type Handle int32

func MakeHandle(number int32) *Handle { return (*Handle)(&number) }

func (h *Handle) Set(number int32) { *h = Handle(number) }

func (h *Handle) Use() int32 {
	if *h == 0 {
		panic("pintle: an object was used after the call that it came from")
	}
	return int32(*h)
}

func (h *Handle) Take() int32 {
	h.Use()
	return h.TakeOrNil()
}

func (h *Handle) TakeOrNil() int32 {
	number := int32(*h)
	*h = 0
	return number
}
