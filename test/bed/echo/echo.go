// Package echo is the backend of the cluster suites. It runs in Pods, and in a test's own process on a peer.
package echo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"
	proxyproto "github.com/pires/go-proxyproto"
)

// The ports of the image.
const (
	HTTPPort  = 8080
	EchoPort  = 9000 // TCP and UDP
	ProxyPort = 9001 // HTTP, after a PROXY protocol header
)

// WebSocketPath is where text messages are sent back.
const WebSocketPath = "/websocket"

// Request is what the server saw of a request to a path that has no other use.
type Request struct {
	Server string      `json:"server"`
	Client string      `json:"client"` // IP:port; on ProxyPort, as the PROXY header gives it
	Proto  string      `json:"proto"`
	Method string      `json:"method"`
	Host   string      `json:"host"`
	URI    string      `json:"uri"`
	Header http.Header `json:"header"`
}

// Page is the body that the server with this name answers "/" with.
func Page(name string) string { return "Hello from " + name + "\n" }

// Handler serves Page at "/", N bytes at "/bytes?n=N", nothing at "/discard", and a JSON Request everywhere else.
func Handler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			_, _ = io.WriteString(w, Page(name))
		case WebSocketPath:
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}
		case "/bytes":
			n, err := strconv.ParseInt(r.URL.Query().Get("n"), 10, 64)
			if err != nil || n < 0 {
				http.Error(w, "n must be a number of bytes", http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Length", strconv.FormatInt(n, 10))
			_, _ = io.CopyN(w, zeros{}, n)
		case "/discard":
			_, _ = io.Copy(io.Discard, r.Body)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(Request{
				Server: name, Client: r.RemoteAddr, Proto: r.Proto, Method: r.Method, Host: r.Host, URI: r.RequestURI, Header: r.Header,
			})
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// Network opens the server's sockets. *net.ListenConfig is one.
type Network interface {
	Listen(ctx context.Context, network, address string) (net.Listener, error)
	ListenPacket(ctx context.Context, network, address string) (net.PacketConn, error)
}

// Start serves the three ports on ip, or on every address if it is blank, until stop is called.
func Start(ctx context.Context, network Network, ip, name string) (stop func(), err error) {
	address := func(port int) string { return net.JoinHostPort(ip, strconv.Itoa(port)) }
	udp, udpErr := network.ListenPacket(ctx, "udp", address(EchoPort))
	tcp, tcpErr := network.Listen(ctx, "tcp", address(EchoPort))
	proxied, proxiedErr := network.Listen(ctx, "tcp", address(ProxyPort))
	web, webErr := network.Listen(ctx, "tcp", address(HTTPPort))

	server := &http.Server{Handler: Handler(name), ReadHeaderTimeout: time.Minute, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	stop = func() {
		for _, c := range []io.Closer{server, udp, tcp, proxied, web} {
			if c != nil {
				_ = c.Close()
			}
		}
	}
	if err := errors.Join(udpErr, tcpErr, proxiedErr, webErr); err != nil {
		stop()
		return nil, fmt.Errorf("starting the echo server: %w", err)
	}

	requireHeader := func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.REQUIRE, nil }
	go func() { _ = server.Serve(web) }()
	go func() { _ = server.Serve(&proxyproto.Listener{Listener: proxied, ConnPolicy: requireHeader}) }()
	go echoStreams(tcp)
	go echoPackets(udp)
	return stop, nil
}

func echoStreams(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}()
	}
}

func echoPackets(conn net.PacketConn) {
	buf := make([]byte, 64<<10)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(buf[:n], from)
	}
}
