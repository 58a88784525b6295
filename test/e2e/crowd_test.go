//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/gomega"

	"github.com/tailspan/tailspan/test/bed"
)

// crowd is many clients of one echo server.
type crowd struct {
	from    *bed.Host
	address string

	mu       sync.Mutex
	open     []net.Conn
	failures []error
	// slowestRefusal is the longest that a client waited for an error.
	slowestRefusal time.Duration
}

// ask has each of count clients ask for some bytes, read the response's header and nothing more, and then stay or go.
func (c *crowd) ask(ctx context.Context, count, size int, stay bool) {
	c.failures, c.slowestRefusal = nil, 0
	var wg sync.WaitGroup
	slots := make(chan struct{}, 16)
	for range count {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			start := time.Now()
			conn, err := c.request(ctx, size)
			c.mu.Lock()
			defer c.mu.Unlock()
			switch {
			case err != nil:
				c.failures, c.slowestRefusal = append(c.failures, err), max(c.slowestRefusal, time.Since(start))
			case stay:
				c.open = append(c.open, conn)
			default:
				_ = conn.Close()
			}
		})
	}
	wg.Wait()
}

func (c *crowd) request(ctx context.Context, size int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := c.from.DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err = fmt.Fprintf(conn, "GET /bytes?n=%d HTTP/1.1\r\nHost: %s\r\n\r\n", size, c.address); err == nil {
		var response *http.Response
		//nolint:bodyclose // Closing the body would read it.
		if response, err = http.ReadResponse(bufio.NewReader(conn), nil); err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("status %s", response.Status)
		}
	}
	if err != nil {
		_ = conn.Close()
	}
	return conn, err
}

// download reads one endless response at a steady pace, until stop is called.
func (c *crowd) download(ctx context.Context) (stop func() error) {
	conn, err := c.request(ctx, 1<<30)
	Expect(err).NotTo(HaveOccurred())
	probe := bed.Probe(ctx, 100*time.Millisecond, func(context.Context) error {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, err := io.CopyN(io.Discard, conn, 256<<10)
		return err
	})
	return func() error { return errors.Join(errors.Join(probe().Failures...), conn.Close()) }
}

// transfer has each of count clients download 32 MiB and then upload as much, as fast as they can.
func (c *crowd) transfer(ctx context.Context, count int) error {
	const size = 32 << 20
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	caller, upload := &http.Client{Transport: c.from.Transport()}, make([]byte, size)
	exchange := func(method, path string, body io.Reader) error {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+c.address+path, body)
		if err != nil {
			return err
		}
		response, err := caller.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("status %s", response.Status)
		}
		return err
	}
	var wg sync.WaitGroup
	errs := make([]error, count)
	for i := range errs {
		wg.Go(func() {
			errs[i] = errors.Join(exchange(http.MethodGet, fmt.Sprint("/bytes?n=", size), nil),
				exchange(http.MethodPost, "/discard", bytes.NewReader(upload)))
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (c *crowd) leave() {
	for _, conn := range c.open {
		_ = conn.Close()
	}
	c.open = nil
}
