package page

import (
	"crypto/sha256"
	_ "embed" // for the script
	"encoding/base64"
	"html/template"
)

// script is the only one that a page may run: the page's policy names it by its digest.
//
//go:embed plots.js
var script template.JS

func scriptDigest() string {
	sum := sha256.Sum256([]byte(script))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
