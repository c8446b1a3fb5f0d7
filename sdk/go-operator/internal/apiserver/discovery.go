package apiserver

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// path is a URL's, as far as it goes.
type path struct {
	isAPI, isCore                                          bool
	group, version, namespace, resource, name, subresource string
}

func parsePath(text string) (p path) {
	parts := strings.Split(strings.Trim(text, "/"), "/")
	next := func() (part string) {
		if len(parts) > 0 {
			part, parts = parts[0], parts[1:]
		}
		return part
	}
	root := next()
	p.isCore, p.isAPI = root == "api", root == "api" || root == "apis"
	if !p.isCore {
		p.group = next()
	}
	p.version = next()
	// A Namespace's own subresources look like resources in it.
	if len(parts) > 2 && parts[0] == "namespaces" && !(p.isCore && (parts[2] == "status" || parts[2] == "finalize")) {
		_, p.namespace = next(), next()
	}
	p.resource, p.name = next(), next()
	p.subresource = strings.Join(parts, "/")
	return p
}

// servedKinds spares most requests a look at discovery.
type servedKinds map[schema.GroupResource]string

func (known servedKinds) target(h host.Host, p path) (host.Target, error) {
	resource := schema.GroupResource{Group: p.group, Resource: p.resource}
	if known[resource] == "" {
		kinds, err := kindsOf(h, p.group)
		if err != nil {
			return host.Target{}, err
		}
		for _, kind := range kinds {
			known[schema.GroupResource{Group: kind.Group, Resource: kind.Plural}] = kind.Kind
		}
	}
	if known[resource] == "" {
		return host.Target{}, notServed()
	}
	kind := model.Kind{Group: p.group, Version: p.version, Kind: known[resource]}
	return host.Target{Kind: kind, Namespace: p.namespace, Name: p.name, Subresource: p.subresource}, nil
}

// kindsOf does not take a group that is down for one that is not there.
func kindsOf(h host.Host, group string) ([]model.ServedKind, error) {
	kinds, err := h.Kinds("", &group)
	if err != nil || len(kinds) > 0 {
		return kinds, err
	}
	stale, err := h.StaleGroups("")
	if slices.Contains(stale, group) {
		return nil, apierrors.NewServiceUnavailable("the API group " + group + " is down")
	}
	return nil, err
}

func notServed() error {
	return apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
}

// discover answers in the form from before aggregated discovery, which every client takes.
func discover(h host.Host, p path) ([]byte, error) {
	if !p.isCore && p.group == "" {
		kinds, err := h.Kinds("", nil)
		if err != nil {
			return nil, err
		}
		groups := slices.DeleteFunc(groupsOf(kinds), func(group metav1.APIGroup) bool { return group.Name == "" })
		return json.Marshal(metav1.APIGroupList{TypeMeta: typeMeta("APIGroupList"), Groups: groups})
	}
	kinds, err := kindsOf(h, p.group)
	if p.version != "" {
		kinds = slices.DeleteFunc(kinds, func(kind model.ServedKind) bool { return !slices.Contains(kind.Versions, p.version) })
	}
	switch {
	case err != nil:
		return nil, err
	case len(kinds) == 0:
		return nil, notServed()
	case p.version == "" && p.isCore:
		return json.Marshal(metav1.APIVersions{TypeMeta: typeMeta("APIVersions"), Versions: []string{"v1"}})
	case p.version == "":
		return json.Marshal(groupsOf(kinds)[0])
	}
	list := metav1.APIResourceList{TypeMeta: typeMeta("APIResourceList")}
	list.GroupVersion = schema.GroupVersion{Group: p.group, Version: p.version}.String()
	for _, kind := range kinds {
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: kind.Plural, SingularName: strings.ToLower(kind.Kind), Kind: kind.Kind, Namespaced: kind.Namespaced, Verbs: kind.Verbs,
		})
	}
	return json.Marshal(list)
}

// groupsOf takes kinds that are sorted by group.
func groupsOf(kinds []model.ServedKind) (groups []metav1.APIGroup) {
	for _, kind := range kinds {
		if len(groups) == 0 || groups[len(groups)-1].Name != kind.Group {
			groups = append(groups, metav1.APIGroup{TypeMeta: typeMeta("APIGroup"), Name: kind.Group})
		}
		group := &groups[len(groups)-1]
		for _, name := range kind.Versions {
			served := metav1.GroupVersionForDiscovery{GroupVersion: kind.Group + "/" + name, Version: name}
			if !slices.Contains(group.Versions, served) {
				group.Versions = append(group.Versions, served)
			}
		}
		slices.SortFunc(group.Versions, func(a, b metav1.GroupVersionForDiscovery) int {
			return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
		})
		group.PreferredVersion = group.Versions[0]
	}
	return groups
}

func typeMeta(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
