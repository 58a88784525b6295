package tap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/moby/spdystream/spdy"
	corev1 "k8s.io/api/core/v1"
)

// The limits on a SPDY session. kubectl opens five streams, with two short headers each at most.
const (
	maxControlBytes = 4 << 10
	maxStreams      = 16
	maxHeaders      = 32
	maxHeaderBytes  = 1 << 10
)

const (
	spdyHeadBytes = 8
	controlBit    = 0x80
)

// SPDY returns a tap for any subprotocol, since they all name their streams in the same way.
func SPDY(sink Sink) (Tap, error) {
	s := &streams{}
	var err error
	// The API server reads control frames with the same library, so the two agree on what a header says.
	s.framer, err = spdy.NewFramerWithOptions(io.Discard, &s.unread,
		spdy.WithMaxHeaderCount(maxHeaders), spdy.WithMaxHeaderFieldSize(maxHeaderBytes))
	resizes := &sizes{sink: sink}
	return Tap{
		FromClient: &frames{control: s.read, data: func(stream uint32, p []byte) {
			if stream == s.resize {
				resizes.write(p)
			}
		}},
		FromServer: &frames{control: func([]byte) error { return nil }, data: func(stream uint32, p []byte) {
			if stream != s.status.Load() {
				sink.Output(stream, p)
			}
		}},
	}, err
}

// streams follows the client's control frames.
type streams struct {
	framer *spdy.Framer
	unread bytes.Reader

	opened       int
	last, resize uint32
	status       atomic.Uint32
}

func (s *streams) read(frame []byte) error {
	s.unread.Reset(frame)
	parsed, err := s.framer.ReadFrame()
	switch {
	case err != nil:
		return fmt.Errorf("a SPDY control frame: %w", err)
	case s.unread.Len() > 0:
		// The API server would take the rest for a frame of its own.
		return errors.New("a SPDY control frame is longer than its content")
	}
	opening, opens := parsed.(*spdy.SynStreamFrame)
	if !opens {
		return nil
	}
	id := uint32(opening.StreamId)
	s.opened++
	// A stream that is opened twice could be output to the API server, and the exit status here.
	if s.opened > maxStreams || id <= s.last {
		return fmt.Errorf("a session may open %d SPDY streams, with rising IDs", maxStreams)
	}
	s.last = id
	switch opening.Headers.Get(corev1.StreamType) {
	case corev1.StreamTypeError:
		s.status.Store(id)
	case corev1.StreamTypeResize:
		s.resize = id
	}
	return nil
}

// frames reads one direction of a SPDY connection.
type frames struct {
	control func(frame []byte) error
	data    func(stream uint32, p []byte)

	// frame holds the head of a data frame, or all of a control frame.
	frame  []byte
	stream uint32
	left   int
}

func (f *frames) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if f.left > 0 {
			n := min(f.left, len(rest))
			f.data(f.stream, rest[:n])
			f.left, rest = f.left-n, rest[n:]
			continue
		}
		rest = fill(&f.frame, spdyHeadBytes, rest)
		if len(f.frame) < spdyHeadBytes {
			break
		}
		length := int(binary.BigEndian.Uint32(f.frame[4:]) & spdy.MaxDataLength)
		if f.frame[0]&controlBit == 0 {
			f.stream, f.left, f.frame = binary.BigEndian.Uint32(f.frame), length, f.frame[:0]
			if f.stream == 0 {
				return 0, errors.New("a SPDY data frame has no stream")
			}
			continue
		}
		if length > maxControlBytes {
			return 0, fmt.Errorf("a SPDY control frame may have %d bytes", maxControlBytes)
		}
		rest = fill(&f.frame, spdyHeadBytes+length, rest)
		if len(f.frame) == spdyHeadBytes+length {
			if err := f.control(f.frame); err != nil {
				return 0, err
			}
			f.frame = f.frame[:0]
		}
	}
	return len(p), nil
}
