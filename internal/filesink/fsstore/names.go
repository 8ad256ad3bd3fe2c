package fsstore

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
)

// The layout below file.root is a stored format, since a later version recovers the files of this one:
//
//	.kafka-relay/SESSION/lock
//	.kafka-relay/SESSION/SEQUENCE-COMPRESSION-ESCAPED_NAME.tmp
//
// Recovery changes the extension to .sealed. A name of more than maxComponentBytes continues in a subdirectory.
const (
	hiddenDirectory   = ".kafka-relay"
	lockName          = "lock"
	openExtension     = ".tmp"
	sealedExtension   = ".sealed"
	maxComponentBytes = 240
)

// pendingFile names a file in progress.
type pendingFile struct {
	directory   string // that of its session
	tempName    string // relative to file.root, like finalName
	finalName   string
	compression config.FileCompression
}

func newPendingFile(directory string, sequence int, compression config.FileCompression, name string) pendingFile {
	escaped := fmt.Sprintf("%d-%s-%s", sequence, compression, url.QueryEscape(name))
	tempName := directory
	for len(escaped) > maxComponentBytes {
		tempName += "/" + escaped[:maxComponentBytes]
		escaped = escaped[maxComponentBytes:]
	}
	tempName += "/" + escaped + openExtension
	return pendingFile{directory: directory, tempName: tempName, finalName: name, compression: compression}
}

// parsePendingFile returns false for a tempName that newPendingFile and recovery cannot have produced.
func parsePendingFile(directory, tempName string) (_ pendingFile, isValid bool) {
	extension := path.Ext(tempName)
	escaped := strings.TrimSuffix(strings.TrimPrefix(tempName, directory), extension)
	fields := strings.SplitN(strings.ReplaceAll(escaped, "/", ""), "-", 3)
	if len(fields) != 3 || extension != openExtension && extension != sealedExtension {
		return pendingFile{}, false
	}
	compression := config.FileCompression(fields[1])
	knownCompressions := []config.FileCompression{config.FileUncompressed, config.FileGzip, config.FileZstd}
	name, err := url.QueryUnescape(fields[2])
	isValid = err == nil && fs.ValidPath(name) && slices.Contains(knownCompressions, compression)
	return pendingFile{directory: directory, tempName: tempName, finalName: name, compression: compression}, isValid
}
