package client

import (
	"encoding/json"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/types"
)

// Patch works out what to send for an object.
type Patch interface {
	Type() types.PatchType
	Data(obj Object) ([]byte, error)
}

// RawPatch sends these bytes.
func RawPatch(patchType types.PatchType, data []byte) Patch { return rawPatch{patchType, data} }

// MergeFrom sends how the object differs from this earlier copy, as a JSON merge patch.
func MergeFrom(before Object) Patch { return mergeFrom{before: before} }

// MergeFromWithOptimisticLock is the same, but fails with Conflict if the object changed since it was
// read. Use it to change a list that others write too, since a merge patch replaces a list whole.
func MergeFromWithOptimisticLock(before Object) Patch { return mergeFrom{before: before, locked: true} }

type rawPatch struct {
	patchType types.PatchType
	data      []byte
}

func (p rawPatch) Type() types.PatchType       { return p.patchType }
func (p rawPatch) Data(Object) ([]byte, error) { return p.data, nil }

type whole struct{}

func (whole) Type() types.PatchType           { return types.ApplyPatchType }
func (whole) Data(obj Object) ([]byte, error) { return json.Marshal(obj) }

type mergeFrom struct {
	before Object
	locked bool
}

func (mergeFrom) Type() types.PatchType { return types.MergePatchType }

func (p mergeFrom) Data(after Object) ([]byte, error) {
	before := p.before
	if p.locked {
		// A version that differs goes into the patch, where it is a precondition.
		before, after = before.DeepCopyObject().(Object), after.DeepCopyObject().(Object)
		after.SetResourceVersion(before.GetResourceVersion())
		before.SetResourceVersion("")
	}
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}
