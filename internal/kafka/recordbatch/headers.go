package recordbatch

import (
	"fmt"
	"unsafe"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

const headerStructSize = int(unsafe.Sizeof(record.Header{}))

// TooManyHeadersError reports a record with more than MaxHeaderCount headers.
type TooManyHeadersError struct{ HeaderCount, MaxHeaderCount int }

func (e TooManyHeadersError) Error() string {
	return fmt.Sprintf("one of its records has %d headers, more than %d; raise memory_limit, which allows 512 per MiB",
		e.HeaderCount, e.MaxHeaderCount)
}

func readHeaders(fields *fieldReader, headers []record.Header, keys *keyCache) {
	for index := range headers {
		key := fields.readVarintBytes()
		if key == nil {
			fields.fail()
		}
		headers[index] = record.Header{Key: keys.internKey(key, index), Value: fields.readVarintBytes()}
	}
}

func skipHeaders(fields *fieldReader, headerCount int) {
	for range 2 * headerCount {
		fields.readVarintBytes()
	}
}

// keyCache converts header keys to strings that outlive their batch, usually without an allocation.
type keyCache struct {
	recent []string // by header index; a record usually repeats the keys of the preceding one
	known  map[string]string
}

func (c *keyCache) internKey(key []byte, index int) string {
	const maxKeyCount, maxKeyBytes = 1024, 256
	if index < len(c.recent) && c.recent[index] == string(key) {
		return c.recent[index]
	}
	if len(key) > maxKeyBytes {
		return string(key)
	}
	text, isKnown := c.known[string(key)]
	if !isKnown {
		if c.known == nil || len(c.known) == maxKeyCount {
			c.known = make(map[string]string)
		}
		text = string(key)
		c.known[text] = text
	}
	if index < len(c.recent) {
		c.recent[index] = text
	} else if len(c.recent) < maxKeyCount {
		c.recent = append(c.recent, text)
	}
	return text
}
