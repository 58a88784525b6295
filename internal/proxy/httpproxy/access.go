package httpproxy

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailspan/tailspan/internal/proxy/access"
	"github.com/tailspan/tailspan/internal/routes"
)

type foldedPath struct {
	access.Path
	suffix string
}

// guard puts policies before those that the match has.
func (m *match) guard(terms access.Terms) {
	m.terms = slices.Concat(terms, m.terms)
	if len(m.terms) > 0 && m.folded == nil {
		m.folded = &foldedPath{access.GuardedPath(m.path), access.GuardedPath(m.suffix).Key}
	}
}

// mounted returns the matches of a mount's rule set with its policies added. Mounts that are alike share them.
func (c *compiler) mounted(mount routes.Mount) []*match {
	if len(mount.Policies) == 0 {
		return c.ruleSets[mount.RuleSet]
	}
	key := fmt.Sprintf("%q %q", mount.RuleSet, mount.Policies)
	if c.mounts[key] == nil {
		terms := c.rules.Terms(mount.Policies)
		for _, m := range c.ruleSets[mount.RuleSet] {
			guarded := *m
			guarded.guard(terms)
			c.mounts[key] = append(c.mounts[key], &guarded)
		}
	}
	return c.mounts[key]
}

// find returns the match that a request fits best, or nil.
func (l *listener) find(host string, p *probe) *match {
	for index := range l.paths.matches(host, l.oneLabel) {
		if m := index.find(p); m != nil {
			return m
		}
	}
	return nil
}

// demands are the terms that a request must meet, and the paths that it may reach.
type demands struct {
	terms access.Terms
	paths []access.Path
}

// demandsOn takes the match that the request fits, or nil.
func (l *listener) demandsOn(r *http.Request, host, path string, chosen *match) demands {
	d := demands{terms: l.terms, paths: askedPaths(r, path, chosen)}
	if chosen == nil {
		return d
	}
	for _, spelt := range d.paths {
		l.addRivals(&d, r, host, spelt, chosen)
	}
	d.add(chosen.terms)
	d.paths = append(d.paths, chosen.rewrittenPaths(path)...)
	return d
}

// askedPaths returns a request's path, and any that its headers name. chosen may be nil.
func askedPaths(r *http.Request, path string, chosen *match) []access.Path {
	paths := append(make([]access.Path, 0, 2), access.ReadPath(path))
	named := pathsInHeaders(r.Header)
	if named == "" {
		return paths
	}
	if chosen != nil && len(chosen.rule.rewrites) > 0 {
		// The backend takes it for a path below the prefix that is rewritten.
		named = chosen.path + "/" + named
	}
	return append(paths, readLoosely(named))
}

func (m *match) rewrittenPaths(path string) (paths []access.Path) {
	for _, rewrite := range m.rule.rewrites {
		rewritten := access.ReadPath(rewritePath(path, m.depth, rewrite))
		paths = append(paths, rewritten)
		if rewritten.Loose {
			// What the backend may skip, a policy on the outside path must too.
			paths = append(paths, readLoosely(path))
		}
	}
	return paths
}

// pathsInHeaders joins the URLs that some frameworks take in place of the request's own.
func pathsInHeaders(h http.Header) (joined string) {
	for name, values := range h {
		if isName(name, "x-original-url") || isName(name, "x-rewrite-url") {
			joined += "/" + strings.Join(values, "/")
		}
	}
	return strings.ReplaceAll(joined, ",", "/")
}

// readLoosely reads a path of which any segment may be skipped.
func readLoosely(path string) access.Path { return access.ReadPath("//" + path) }

func (d *demands) add(terms access.Terms) {
	for _, p := range terms {
		if !slices.Contains(d.terms, p) {
			// The first terms are the listener's, and shared.
			d.terms = append(slices.Clip(d.terms), p)
		}
	}
}

// addRivals adds the policies of the rules that would have taken the request, had its path been spelt their way. Otherwise
// /ADMIN would pass a guarded rule for /admin, and reach the same page through an open rule for /.
func (l *listener) addRivals(d *demands, r *http.Request, host string, spelt access.Path, chosen *match) {
	p := &probe{Request: r}
	for index := range l.paths.matches(host, l.oneLabel) {
		own := index.holds(chosen)
		for _, m := range index.guarded {
			if m != chosen && m.takes(p, spelt) && (!own || spelt.Loose || index.triesFirst(m, chosen)) && m.rule.concerns(chosen.rule) {
				d.add(m.terms)
			}
		}
		if own && !spelt.Loose {
			return
		}
	}
}

// concerns reports whether a rule's policies have a say over another's requests. A tenant's have none over a stranger's backends.
func (r *rule) concerns(other *rule) bool {
	return routes.Owner(r.set) == routes.Owner(other.set) ||
		slices.ContainsFunc(r.targets, func(t target) bool { return t.upstream != nil && other.leadsTo(t.upstream.name) })
}

func (x *pathIndex) holds(m *match) bool {
	return slices.Contains(x.prefix[m.key], m) || slices.Contains(x.exact[m.key], m) || slices.Contains(x.patterns, m)
}

var pathRanks = map[routes.PathType]int{routes.PathPattern: 1, routes.PathExact: 2}

// triesFirst reports whether a match is tried before another because of its path.
func (x *pathIndex) triesFirst(m, other *match) bool {
	if m.pattern != nil && other.pattern != nil {
		return slices.Contains(x.patterns[:slices.Index(x.patterns, other)], m)
	}
	return cmp.Or(cmp.Compare(pathRanks[m.kind], pathRanks[other.kind]), cmp.Compare(m.depth, other.depth),
		cmp.Compare(min(len(m.suffix), 1), min(len(other.suffix), 1))) > 0
}

// takes reports whether a guarded match fits a request under some spelling of its path.
func (m *match) takes(p *probe, spelt access.Path) bool {
	if !spelt.Within(m.folded.Path) || (!spelt.Loose && m.kind == routes.PathExact && spelt.Key != m.folded.Key) {
		return false
	}
	folded := *m
	folded.suffix = m.folded.suffix
	if spelt.Loose {
		folded.pattern, folded.suffix = nil, ""
	}
	p.key = spelt.Key
	if p.fits(&folded) {
		return true
	}
	p.key += "/"
	return folded.pattern != nil && p.fits(&folded)
}

// upgradesToHTTP reports whether a connection would go on to carry requests that no policy sees.
func upgradesToHTTP(h http.Header) bool {
	for protocol := range strings.SplitSeq(strings.ToLower(strings.Join(h["Upgrade"], ",")), ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(protocol), "/")
		if name == "http" || name == "tls" || strings.HasPrefix(name, "h2") {
			return true
		}
	}
	return false
}

// wellFormed reports whether every server would take a Host header for the name that canonicalHost gives.
func wellFormed(host string) bool {
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && strings.Trim(host[colon+1:], "0123456789") == "" {
		host = host[:colon]
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		address, err := netip.ParseAddr(host[1 : len(host)-1])
		return err == nil && address.Is6() && address.Zone() == ""
	}
	const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return len(strings.TrimSuffix(host, ".")) <= maxHostBytes &&
		strings.Trim(host, nameBytes) == "" && !strings.Contains("."+host, "..")
}

// forbidden tells a caller why it was refused. The internet is not told the names of policies.
func (x *exchange) forbidden() string {
	if x.caller.Funnel {
		return "Forbidden: you are " + x.caller.String()
	}
	return "Forbidden by " + x.refusal.Name + ": you are " + x.caller.String()
}
