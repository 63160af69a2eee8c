package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// guard decides who may ask. A web page can make its reader's browser call a local server, either
// openly, when the Origin header gives it away, or by pointing its own name at 127.0.0.1, when Host does.
type guard struct {
	// hosts and origins are let in beside the local ones.
	hosts, origins []string
	// keys are hashes, so that comparing one takes the same time for a guess of any length.
	keys [][]byte
}

func newGuard(config Config, address net.Addr) guard {
	g := guard{origins: config.Origins}
	for _, host := range config.Hosts {
		g.hosts = append(g.hosts, hostname(host))
	}
	// Beyond loopback, a server cannot know the names by which it is reached.
	if len(g.hosts) == 0 && !isLocal(hostname(address.String())) {
		g.hosts = []string{"*"}
	}
	for _, key := range config.Keys {
		g.keys = append(g.keys, digest(key))
	}
	return g
}

func digest(key string) []byte {
	sum := sha256.Sum256([]byte(key))
	return sum[:]
}

// hostname drops the port, which tunnels and containers change.
func hostname(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

func isLocal(name string) bool {
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}

func listed(name string, list []string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return entry == "*" || strings.EqualFold(entry, name) })
}

// checkSite also lets a page that passes read the answer.
func (g guard) checkSite(answer http.Header, r *http.Request) error {
	// No browser leaves Host out, but a load balancer's health check may.
	if name := hostname(r.Host); r.Host != "" && !isLocal(name) && !listed(name, g.hosts) {
		return refuse(http.StatusForbidden, "forbidden_host", "the Host header names %s, which is not this server; if it is, start the server with --allow-host", quote(name))
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return nil
	}
	page, err := url.Parse(origin)
	own := err == nil && page.Host != "" && (isLocal(hostname(page.Host)) || strings.EqualFold(page.Host, r.Host))
	if !own && !listed(origin, g.origins) {
		return refuse(http.StatusForbidden, "forbidden_origin", "pages from %s may not call this server; to let them, start it with --allow-origin", quote(origin))
	}
	answer.Set("Access-Control-Allow-Origin", origin)
	answer.Set("Access-Control-Expose-Headers", "Retry-After")
	answer.Set("Vary", "Origin")
	return nil
}

// bearer is the key that a request gives, or "".
func bearer(r *http.Request) string {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(key)
}

func (g guard) checkKey(r *http.Request) error {
	given, matches := digest(bearer(r)), 0
	for _, key := range g.keys {
		matches += subtle.ConstantTimeCompare(given, key)
	}
	if len(g.keys) == 0 || matches > 0 {
		return nil
	}
	return refuse(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong; send it in the header Authorization: Bearer KEY")
}

// isPreflight tells a browser's question whether a page may call. It never has the key.
func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

func allowPreflight(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
}
