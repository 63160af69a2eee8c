package hub

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

const scheme = "hf:"

var repoPart = regexp.MustCompile(`^\w([\w.-]{0,94}\w)?$`)

// reference is a parsed hf:OWNER/REPO[/FILE].
type reference struct {
	repo string // OWNER/REPO
	file string // may be empty
}

// IsRef reports whether s names a model on the hub, and so not a local path.
func IsRef(s string) bool {
	return len(s) >= len(scheme) && strings.EqualFold(s[:len(scheme)], scheme)
}

func parseRef(s string) (reference, error) {
	var parts []string
	if IsRef(s) {
		parts = strings.SplitN(strings.Trim(s[len(scheme):], "/"), "/", 3)
	}
	if len(parts) < 2 || !isRepoPart(parts[0]) || !isRepoPart(parts[1]) {
		return reference{}, fmt.Errorf("%q is not a hub reference; write hf:OWNER/REPO or hf:OWNER/REPO/FILE.gguf", s)
	}
	r := reference{repo: parts[0] + "/" + parts[1]}
	if len(parts) == 3 {
		r.file = parts[2]
		if err := checkName(r.file); err != nil {
			return reference{}, fmt.Errorf("%s: %w", s, err)
		}
		if !isGGUF(r.file) {
			return reference{}, fmt.Errorf("%s: only a .gguf file can be named; for safetensors write hf:%s", s, r.repo)
		}
	}
	return r, nil
}

// isRepoPart follows the hub's rules, which keep "--" free to join the two parts
// into a folder's name.
func isRepoPart(s string) bool {
	return repoPart.MatchString(s) && !strings.Contains(s, "--") && !strings.Contains(s, "..")
}

// checkName refuses a file name that could lead out of a snapshot on any system.
func checkName(name string) error {
	if !fs.ValidPath(name) || !filepath.IsLocal(name) || strings.ContainsAny(name, `\:`) ||
		strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the file name %q is not a plain path inside the repository", name)
	}
	return nil
}
