package handshake

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The limits on the first line and headers of a request, and of a response to one that is not CONNECT.
const (
	MaxHeadBytes         = 32 << 10
	maxResponseHeadBytes = 64 << 10
)

var (
	errTooLarge = errors.New("the head is too large")
	errBadStart = errors.New("the first line is not of HTTP/1")

	requestLine = regexp.MustCompile(`^[A-Z][A-Z_-]* [!-~\x{80}-\x{10ffff}]+ HTTP/1\.[01]$`)
	statusLine  = regexp.MustCompile(`^HTTP/1\.[01] [1-9]\d\d( |$)`)
)

// head is the lines of a message up to the blank one, without their ends.
type head []string

// readHead gives up as soon as the first line does not fit start.
func readHead(in *bufio.Reader, limit int, start *regexp.Regexp) (h head, _ error) {
	var line []byte
	for {
		// A byte at a time, so that input past the limit is refused though no more comes.
		b, err := in.ReadByte()
		limit--
		if err != nil {
			return h, err
		} else if limit < 0 {
			return h, errTooLarge
		} else if b != '\n' {
			line = append(line, b)
			continue
		}
		text := strings.TrimSuffix(string(line), "\r")
		switch {
		case h == nil && !start.MatchString(text):
			return h, errBadStart
		case text == "":
			return h, nil
		}
		h, line = append(h, text), line[:0]
	}
}

func (h head) String() string { return strings.Join(h, "\r\n") + "\r\n\r\n" }

// without leaves out the named headers, given in lower case, with the lines that continue them.
func (h head) without(names map[string]bool) head {
	kept, dropping := head{h[0]}, false
	for _, line := range h[1:] {
		if name, _, _ := strings.Cut(line, ":"); !continues(line) {
			dropping = names[strings.ToLower(name)]
		}
		if !dropping {
			kept = append(kept, line)
		}
	}
	return kept
}

func continues(line string) bool { return line[0] == ' ' || line[0] == '\t' }

// readHTTP leaves a body unread. Its bytes go on as they are, to the one destination that the head has named.
func (r *Request) readHTTP(in *bufio.Reader) error {
	h, err := readHead(in, MaxHeadBytes, requestLine)
	switch {
	case errors.Is(err, errTooLarge):
		return tooLarge.Because("the request's first line and headers exceed %d bytes", MaxHeadBytes)
	case errors.Is(err, errBadStart):
		return malformed.Because("the request is not of HTTP/1.0 or HTTP/1.1")
	case err != nil:
		return err
	}
	parsed, err := http.ReadRequest(bufio.NewReader(strings.NewReader(h.String())))
	if err != nil || slices.ContainsFunc(h[1:], func(line string) bool {
		name, _, _ := strings.Cut(line, ":")
		return !httpguts.ValidHeaderFieldName(name)
	}) {
		return malformed.Because("the request's target or one of its headers is malformed")
	}
	to := parsed.URL
	if parsed.Method == http.MethodConnect {
		r.Protocol = Connect
		if to.Host != parsed.RequestURI {
			return malformed.Because("CONNECT takes only a host and a port")
		}
		return r.setDestination(to.Hostname(), to.Port())
	}
	if to.Scheme != "http" || to.Host == "" || to.User != nil {
		return malformed.Because("this is a proxy; ask for a whole http:// URL with no password in it, or use CONNECT")
	}
	_, rest, _ := strings.Cut(parsed.RequestURI, "//")
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		r.Path = strings.TrimPrefix(rest[i:], "/")
	}
	r.Method, r.Path = parsed.Method, "/"+r.Path
	r.early = []byte(onward(h, parsed, r.Path).String())
	return r.setDestination(to.Hostname(), cmp.Or(to.Port(), "80"))
}

// onward returns a request's head as its server is to get it.
func onward(h head, parsed *http.Request, path string) head {
	own := map[string]bool{"host": true, "connection": true, "keep-alive": true, "proxy-connection": true, "proxy-authorization": true}
	for name := range strings.SplitSeq(strings.Join(parsed.Header["Connection"], ","), ",") {
		own[strings.ToLower(strings.TrimSpace(name))] = true
	}
	connection := "Connection: close"
	if own["upgrade"] && strings.EqualFold(parsed.Header.Get("Upgrade"), "websocket") {
		connection, own["upgrade"] = "Connection: Upgrade", false
	}
	// The body is passed on untouched, and so must be what frames it.
	own["content-length"], own["transfer-encoding"] = false, false
	start := head{parsed.Method + " " + path + " " + parsed.Proto, "Host: " + parsed.URL.Host}
	return slices.Concat(start, h.without(own)[1:], head{connection})
}

// response reads a server's answer with "Connection: close" in it. The client would otherwise send its next request, which
// may be for another host, down the same connection.
type response struct {
	in *bufio.Reader
	// waiting is read first. raw is set once the last head has been read, and ended if that was the proxy's own.
	waiting    strings.Reader
	raw, ended bool
}

func (r *response) Read(p []byte) (int, error) {
	if r.waiting.Len() == 0 && !r.raw {
		if err := r.nextHead(); err != nil {
			return 0, err
		}
	}
	if r.waiting.Len() > 0 || r.ended {
		return r.waiting.Read(p)
	}
	return r.in.Read(p)
}

func (r *response) nextHead() error {
	h, err := readHead(r.in, maxResponseHeadBytes, statusLine)
	switch {
	case errors.Is(err, errTooLarge), errors.Is(err, errBadStart), errors.Is(err, io.EOF):
		r.raw, r.ended = true, true
		r.waiting.Reset(string(httpRefusal(notHTTP.Because("the destination gave no HTTP/1 response with a head of at most %d bytes",
			maxResponseHeadBytes))))
		return nil
	case err != nil:
		return err
	}
	if status := h[0][len("HTTP/1.1 "):]; status[0] != '1' {
		h, r.raw = append(h.without(map[string]bool{"connection": true, "keep-alive": true}), "Connection: close"), true
	} else {
		r.raw = strings.HasPrefix(status, "101")
	}
	r.waiting.Reset(h.String())
	return nil
}

// httpRefusal also has the reason in its first line, which is all that most clients show of a refused CONNECT.
func httpRefusal(r *Refusal) []byte {
	why := strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, r.Why)
	return []byte(head{
		fmt.Sprintf("HTTP/1.1 %d %s: %s", r.Cause.status, http.StatusText(r.Cause.status), why),
		fmt.Sprintf("Proxy-Status: tailspan; error=%s; details=%q", r.Cause.name, why),
		"Content-Type: text/plain; charset=utf-8", fmt.Sprint("Content-Length: ", len(why)+1), "Connection: close",
	}.String() + why + "\n")
}
