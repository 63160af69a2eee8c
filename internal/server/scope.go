package server

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"github.com/jacquard/jacquard"
)

// readCaller reads who is asking, as far as the body says. OpenAI's newer clients send safety_identifier in place of user.
func readCaller(o *object, g *jacquard.Generation) {
	g.CacheScope = joinScope(o.text("user"), o.text("safety_identifier"), o.text("cache_salt"))
	g.NoCache = !o.flag("cache_prompt", true)
}

// joinScope names a list of parts, or gives "" if all are empty. Each is hashed by itself, so that no
// text in one part can stand in for another, and a cache keeps neither a key nor a name of any length.
func joinScope(parts ...string) string {
	if cmp.Or(parts...) == "" {
		return ""
	}
	all := sha256.New()
	for _, part := range parts {
		all.Write(digest(part))
	}
	return hex.EncodeToString(all.Sum(nil))
}
