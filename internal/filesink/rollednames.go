package filesink

import (
	"crypto/rand"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/codec"
)

// maxRolledSuffixBytes is the most that a rolledNamer adds to a name, with a sequence number of 12 digits.
const maxRolledSuffixBytes = len("-20270109T093645Z-abcdefghij-123456789012.zst")

// rolledNamer makes unique file names, which sort by time. It is not safe for concurrent use.
type rolledNamer struct {
	writerID     string
	extension    string // the literal extension of file.name, without that of the codec
	codecSuffix  string
	lastSequence int
}

func newRolledNamer(settings config.File) *rolledNamer {
	n := &rolledNamer{
		writerID:    strings.ToLower(rand.Text()[:10]),
		codecSuffix: codec.FormatExtension(settings.Compression),
	}
	// A dot in a placeholder or in its value, as in the topic prod.orders, begins no extension.
	literalTail := settings.Name[strings.LastIndexByte(settings.Name, '}')+1:]
	n.extension = path.Ext(strings.TrimSuffix(literalTail, n.codecSuffix))
	return n
}

// generateName returns the next name for the records that resolve to name.
func (n *rolledNamer) generateName(name string, now time.Time) string {
	n.lastSequence++
	stem := strings.TrimSuffix(strings.TrimSuffix(name, n.codecSuffix), n.extension)
	return fmt.Sprintf("%s-%s-%s-%06d%s%s",
		stem, now.UTC().Format("20060102T150405Z"), n.writerID, n.lastSequence, n.extension, n.codecSuffix)
}
