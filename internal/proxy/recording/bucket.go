package recording

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/tailspan/tailspan/internal/cast"
)

// An object cannot be added to. So a recording's object is written again and again until it has partBytes, and then
// the same is done with parts, each named after its offset. When the session ends, the first object is replaced by the whole.
const (
	partBytes = 256 << 10
	partMark  = ".part-"
	// maxJoinBytes is the most that S3 takes in one request. A longer recording stays in parts.
	maxJoinBytes = 5 << 30
	joinTimeout  = 15 * time.Minute
	retryPause   = 500 * time.Millisecond
	contentType  = "application/x-asciicast"
)

// bucket is a store on an S3 server.
type bucket struct{ connector }

func (b *bucket) key(name string) string { return path.Join("/", b.config.Prefix, name)[1:] }

// partKey returns the key of the object that holds a recording from an offset on.
func (b *bucket) partKey(id cast.ID, offset int64) string {
	if offset == 0 {
		return b.key(string(id) + extension)
	}
	return b.key(fmt.Sprintf("%s%s%s%015d", id, extension, partMark, offset))
}

func (b *bucket) put(ctx context.Context, key string, content io.Reader, size int64) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	// Object Lock asks for a digest, for which the library would hold a stream in memory.
	_, inMemory := content.(*bytes.Reader)
	_, err = client.PutObject(ctx, b.config.Bucket, key, content, size,
		minio.PutObjectOptions{ContentType: contentType, DisableMultipart: true, SendContentMd5: inMemory})
	return err
}

func (b *bucket) remove(ctx context.Context, key string) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	return client.RemoveObject(ctx, b.config.Bucket, key, minio.RemoveObjectOptions{})
}

func (b *bucket) probe(ctx context.Context) error {
	return b.put(ctx, b.key(probeName), bytes.NewReader([]byte("\n")), 1)
}

func (b *bucket) create(ctx context.Context, id cast.ID, header []byte) (file, error) {
	o := &object{bucket: b, id: id, tail: bytes.Clone(header)}
	return o, o.store(ctx)
}

// part is one of a recording's objects.
type part struct {
	id           cast.ID
	offset, size int64
}

// parts lists the objects of one recording or, with no ID, of all from another on.
func (b *bucket) parts(ctx context.Context, of, from cast.ID) (all []part, err error) {
	client, err := b.client()
	if err != nil {
		return nil, err
	}
	folder := strings.TrimSuffix(b.key(probeName), probeName)
	options := minio.ListObjectsOptions{Prefix: folder + string(of)}
	if from != "" {
		options.StartAfter = folder + string(from)
	}
	for found := range client.ListObjectsIter(ctx, b.config.Bucket, options) {
		if found.Err != nil {
			return nil, found.Err
		}
		name, rest, _ := strings.Cut(strings.TrimPrefix(found.Key, folder), extension)
		p := part{id: cast.ID(name), size: found.Size}
		p.offset, _ = strconv.ParseInt(strings.TrimPrefix(rest, partMark), 10, 64)
		if p.id.Valid() && found.Key == b.partKey(p.id, p.offset) {
			all = append(all, p)
		}
	}
	return all, ctx.Err()
}

func (b *bucket) list(ctx context.Context, from cast.ID) (all []cast.Summary, err error) {
	parts, err := b.parts(ctx, "", from)
	for _, p := range parts {
		if last := len(all) - 1; last >= 0 && all[last].ID == p.id {
			all[last].Bytes = max(all[last].Bytes, p.offset+p.size)
		} else if p.offset == 0 {
			all = append(all, cast.Summary{ID: p.id, Bytes: p.size})
		}
	}
	return all, err
}

func (b *bucket) open(ctx context.Context, id cast.ID) (io.ReadCloser, error) {
	parts, err := b.parts(ctx, id, "")
	if err == nil && len(parts) == 0 {
		err = fs.ErrNotExist
	}
	return &partsReader{ctx: ctx, bucket: b, parts: parts}, err
}

// partsReader reads a recording's objects in turn. It skips the parts that the first object already holds.
type partsReader struct {
	ctx     context.Context
	bucket  *bucket
	parts   []part
	current io.ReadCloser
	offset  int64
}

func (r *partsReader) Read(p []byte) (int, error) {
	for r.current == nil {
		if err := r.next(); err != nil {
			return 0, err
		}
	}
	n, err := r.current.Read(p)
	r.offset += int64(n)
	if err == io.EOF {
		err = r.Close()
	}
	return n, err
}

func (r *partsReader) next() error {
	if len(r.parts) == 0 {
		return io.EOF
	}
	p := r.parts[0]
	if p.offset > r.offset {
		return fmt.Errorf("the part at byte %d is missing", r.offset)
	}
	r.parts = r.parts[1:]
	if p.offset < r.offset {
		return nil
	}
	client, err := r.bucket.client()
	if err == nil {
		core, key := minio.Core{Client: client}, r.bucket.partKey(p.id, p.offset)
		r.current, _, _, err = core.GetObject(r.ctx, r.bucket.config.Bucket, key, minio.GetObjectOptions{})
	}
	return err
}

func (r *partsReader) Close() (err error) {
	if r.current != nil {
		err, r.current = r.current.Close(), nil
	}
	return err
}

// object is a recording that is being written to a bucket.
type object struct {
	bucket *bucket
	id     cast.ID
	// tail is the content of the last part, which starts at offset.
	tail   []byte
	offset int64
}

func (o *object) store(ctx context.Context) error {
	err := o.bucket.put(ctx, o.bucket.partKey(o.id, o.offset), bytes.NewReader(o.tail), int64(len(o.tail)))
	if err == nil && len(o.tail) >= partBytes {
		o.offset, o.tail = o.offset+int64(len(o.tail)), nil
	}
	return err
}

func (o *object) add(ctx context.Context, lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	o.tail = append(o.tail, lines...)
	for {
		err := o.store(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryPause):
		}
	}
}

// finish joins the parts. Wherever it stops, the recording can still be read whole.
func (o *object) finish() error {
	if o.offset == 0 || o.offset > maxJoinBytes-int64(len(o.tail)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), joinTimeout)
	defer cancel()
	parts, err := o.bucket.parts(ctx, o.id, "")
	if err != nil || len(parts) < 2 {
		return err
	}
	whole, last := &partsReader{ctx: ctx, bucket: o.bucket, parts: parts}, parts[len(parts)-1]
	// The transport may read on after a failure, so the reader is left to the end of ctx.
	err = o.bucket.put(ctx, o.bucket.partKey(o.id, 0), io.NopCloser(whole), last.offset+last.size)
	for _, p := range parts[1:] {
		if err == nil {
			err = o.bucket.remove(ctx, o.bucket.partKey(o.id, p.offset))
		}
	}
	return err
}

func (o *object) discard() error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	return o.bucket.remove(ctx, o.bucket.partKey(o.id, 0))
}
