package api

import _ "embed"

// CRD defines Widgets.
//
//go:embed widgets.yaml
var CRD []byte
