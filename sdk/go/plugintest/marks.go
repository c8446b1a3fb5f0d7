package plugintest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// The marks of Pintle's wit/README.md that tie a child to its owner.
const (
	controllerLabel     = "pintle.dev/controller"
	ownerLabel          = "pintle.dev/owner"
	childLabel          = "pintle.dev/child"
	ownerKeyAnnotation  = "pintle.dev/owner-key"
	ownerUIDAnnotation  = "pintle.dev/owner-uid"
	childKindAnnotation = "pintle.dev/child-kind"
)

const controllerName = "test"

func pathOf(key model.Key) string {
	return strings.Join([]string{key.Cluster, key.Group, key.Kind, key.Namespace, key.Name}, "/")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func placeOf(o object) string { return digest(o.GetNamespace() + "/" + o.GetName()) }
func kindOf(o object) string  { return o.GetKind().Group + "/" + o.GetKind().Kind }

func mark(child object, owner host.Owner) {
	labels, annotations := map[string]string{}, map[string]string{}
	maps.Copy(labels, child.GetLabels())
	maps.Copy(annotations, child.GetAnnotations())
	labels[controllerLabel], labels[ownerLabel], labels[childLabel] = controllerName, digest(pathOf(owner.Key)), placeOf(child)
	annotations[ownerKeyAnnotation], annotations[childKindAnnotation] = pathOf(owner.Key), kindOf(child)
	if owner.UID != "" {
		annotations[ownerUIDAnnotation] = owner.UID
	}
	child.SetLabels(labels)
	child.SetAnnotations(annotations)

	if owner.UID != "" && mayRefer(child, owner.Key) && metav1.GetControllerOf(child.Unstructured) == nil {
		child.SetOwnerReferences(append(child.Unstructured.GetOwnerReferences(), metav1.OwnerReference{
			APIVersion: model.Kind{Group: owner.Key.Group, Version: owner.Version}.APIVersion(),
			Kind:       owner.Key.Kind, Name: owner.Key.Name, UID: types.UID(owner.UID), Controller: new(true),
		}))
	}
}

// unmarking is the merge patch that releases a child.
var unmarking = encode(document{"metadata": document{
	"labels":      document{controllerLabel: nil, ownerLabel: nil, childLabel: nil},
	"annotations": document{ownerKeyAnnotation: nil, ownerUIDAnnotation: nil, childKindAnnotation: nil},
}})

func mayRefer(child object, owner model.Key) bool {
	return child.cluster == owner.Cluster && (owner.Namespace == "" || owner.Namespace == child.GetNamespace())
}

// markedOwner returns the key that an object's marks name, unless it only inherited them.
func markedOwner(o object) (owner model.Key, marked bool) {
	annotations := o.GetAnnotations()
	parts := strings.SplitN(annotations[ownerKeyAnnotation], "/", 5)
	if len(parts) != 5 || differs(placeOf(o), o.GetLabels()[childLabel]) || differs(kindOf(o), annotations[childKindAnnotation]) {
		return owner, false
	}
	return model.Key{Cluster: parts[0], Group: parts[1], Kind: parts[2], Namespace: parts[3], Name: parts[4]}, true
}

// isControlledBy tells whether an object's controlling owner reference names this key.
func isControlledBy(o object, owner model.Key) bool {
	r := metav1.GetControllerOf(o.Unstructured)
	return r != nil && mayRefer(o, owner) && r.Name == owner.Name && r.Kind == owner.Kind && model.KindOf(r.APIVersion, r.Kind).Group == owner.Group
}

// mayTake tells whether an object of a wanted name is the owner's child, or can be adopted.
func (f fakeHost) mayTake(o object, owner model.Key, adopt bool) bool {
	// A controlling owner that the plugin gave its child does not make that foreign.
	if r := metav1.GetControllerOf(o.Unstructured); r != nil && !bytes.Contains(f.lastApply(o), encode(r.UID)) {
		return isControlledBy(o, owner)
	}
	if key, marked := markedOwner(o); marked {
		return key == owner
	}
	return adopt || isControlledBy(o, owner)
}

func (f fakeHost) isChild(o object, owner model.Key) bool {
	key, marked := markedOwner(o)
	return marked && key == owner && o.GetLabels()[controllerLabel] == controllerName && f.mayTake(o, owner, false)
}

// claims are the labels and annotations that a copy leaves out, as prefixes of "KEY=VALUE\n".
var claims = []string{
	"kubectl.kubernetes.io/last-applied-configuration=", "applyset.kubernetes.io/",
	"argocd.argoproj.io/", "app.kubernetes.io/instance=",
	"kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/",
	"meta.helm.sh/", "helm.sh/hook", "app.kubernetes.io/managed-by=Helm\n",
	"configmanagement.gke.io/", "configsync.gke.io/", "config.k8s.io/owning-inventory=",
	"app.kubernetes.io/managed-by=configmanagement.gke.io\n",
	ownerUIDAnnotation + "=", // The other marks are overwritten.
}

// asCopy drops the metadata that a copy does not get.
func asCopy(o object) {
	unclaimed := func(pairs map[string]string) map[string]string {
		maps.DeleteFunc(pairs, func(key, value string) bool {
			return slices.ContainsFunc(claims, func(claim string) bool { return strings.HasPrefix(key+"="+value+"\n", claim) })
		})
		return pairs
	}
	o.SetLabels(unclaimed(o.GetLabels()))
	o.SetAnnotations(unclaimed(o.GetAnnotations()))
	o.SetOwnerReferences(nil)
	o.SetFinalizers(nil)
}
