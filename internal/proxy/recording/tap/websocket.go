package tap

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// The channels that Kubernetes names in a message's first byte.
const (
	channelStdout = 1
	channelStderr = 2
	channelResize = 4
	// channelUnknown is for a message whose first byte has not come.
	channelUnknown = -1
)

// The parts of a frame's first two bytes, by RFC 6455.
const (
	reservedBits = 0x70
	opcodeBits   = 0x0f
	maskBit      = 0x80
	lengthBits   = 0x7f

	opContinue = 0
	opBinary   = 2
	opClose    = 8
	opPong     = 10

	length16 = 126
	length64 = 127
)

// WebSocket returns a tap for the subprotocol that the API server chose.
func WebSocket(subprotocol string, sink Sink) (Tap, error) {
	var encoded bool
	switch subprotocol {
	case "", "channel.k8s.io", "v2.channel.k8s.io", "v3.channel.k8s.io", "v4.channel.k8s.io", "v5.channel.k8s.io":
	case "base64.channel.k8s.io", "v4.base64.channel.k8s.io":
		encoded = true
	default:
		return Tap{}, fmt.Errorf("the WebSocket subprotocol %q is not known", subprotocol)
	}
	resizes := &sizes{sink: sink}
	return Tap{
		FromClient: &messages{
			encoded: encoded, wanted: func(channel int) bool { return channel == channelResize },
			take: func(_ int, data []byte) { resizes.write(data) },
		},
		FromServer: &messages{
			encoded: encoded, wanted: func(channel int) bool { return channel == channelStdout || channel == channelStderr },
			take: func(channel int, data []byte) { sink.Output(uint32(channel), data) },
		},
	}, nil
}

// messages reads one direction of a WebSocket.
type messages struct {
	encoded bool
	wanted  func(channel int) bool
	take    func(channel int, data []byte)

	head []byte
	// These describe the frame whose payload is being read.
	left    uint64
	control bool
	mask    [4]byte
	offset  int
	// channel is the message's, and quantum the base64 text that is too short to decode yet.
	channel int
	quantum []byte
}

func (m *messages) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if m.left > 0 {
			n := min(m.left, uint64(len(rest)))
			if err := m.payload(rest[:n]); err != nil {
				return 0, err
			}
			m.left, rest = m.left-n, rest[n:]
			continue
		}
		rest = fill(&m.head, headBytes(m.head), rest)
		if len(m.head) == headBytes(m.head) {
			if err := m.begin(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// headBytes returns the length of a frame's head, as far as its first bytes tell.
func headBytes(head []byte) int {
	n := 2
	if len(head) < n {
		return n
	}
	switch head[1] & lengthBits {
	case length16:
		n += 2
	case length64:
		n += 8
	}
	if head[1]&maskBit != 0 {
		n += 4
	}
	return n
}

func (m *messages) begin() error {
	head, opcode := m.head, m.head[0]&opcodeBits
	m.head, m.control, m.mask, m.offset = head[:0], opcode >= opClose, [4]byte{}, 0
	switch m.left = uint64(head[1] & lengthBits); m.left {
	case length16:
		m.left = uint64(binary.BigEndian.Uint16(head[2:]))
	case length64:
		m.left = binary.BigEndian.Uint64(head[2:])
	}
	if head[1]&maskBit != 0 {
		m.mask = [4]byte(head[len(head)-4:])
	}
	switch {
	case head[0]&reservedBits != 0, opcode > opBinary && opcode < opClose, opcode > opPong:
		return errors.New("a WebSocket frame uses an extension")
	case !m.control && opcode != opContinue:
		m.channel, m.quantum = channelUnknown, nil
	}
	return nil
}

func (m *messages) payload(p []byte) error {
	if m.control {
		return nil
	}
	if m.channel == channelUnknown {
		first := p[0] ^ m.mask[0]
		if m.encoded {
			first -= '0'
		}
		m.channel, m.offset, p = int(first), 1, p[1:]
	}
	if !m.wanted(m.channel) {
		return nil
	}
	if m.mask != [4]byte{} {
		plain := make([]byte, len(p))
		for i, b := range p {
			plain[i] = b ^ m.mask[(m.offset+i)%4]
		}
		m.offset, p = (m.offset+len(p))%4, plain
	}
	if m.encoded {
		// The decoder skips line breaks, so they must not count towards a quantum.
		text := slices.DeleteFunc(slices.Concat(m.quantum, p), func(b byte) bool { return b == '\r' || b == '\n' })
		whole := len(text) &^ 3
		var err error
		if p, err = base64.StdEncoding.AppendDecode(nil, text[:whole]); err != nil {
			return fmt.Errorf("a WebSocket message: %w", err)
		}
		m.quantum = append([]byte(nil), text[whole:]...)
	}
	if len(p) > 0 {
		m.take(m.channel, p)
	}
	return nil
}
