package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	defaultRollSize     = 128 << 20
	defaultRollInterval = 10 * time.Minute
	// defaultRollLinger keeps gzip members and zstd frames large. It is a quarter of the minimum drain_timeout.
	defaultRollLinger = 250 * time.Millisecond
)

// File holds the settings of a destination that writes files under Root.
type File struct {
	Root, Name  string
	Format      FileFormat
	MaxOpen     int
	IdleTimeout time.Duration

	Compression FileCompression
	// RollSize and RollInterval are both zero if files are appended to indefinitely, and otherwise both positive.
	RollSize     int
	RollInterval time.Duration

	S3 S3
}

// S3 holds the settings that apply only to an s3:// root.
type S3 struct {
	// Endpoint and Region are empty for those of the AWS SDK's configuration.
	Endpoint, Region string
	// SpoolDirectory is empty for the system's temporary directory.
	SpoolDirectory string
	SpoolLimit     int
}

// FileFormat is the encoding of a record as a line of a file.
type FileFormat string

// The values of file.format.
const (
	FormatLines FileFormat = "lines"
	FormatJSON  FileFormat = "json"
)

// FileCompression is the codec of rolled files.
type FileCompression string

// The values of file.compression.
const (
	FileUncompressed FileCompression = "none"
	FileGzip         FileCompression = "gzip"
	FileZstd         FileCompression = "zstd"
)

// Scheme identifies the storage system of file.root.
type Scheme string

// The schemes of file.root.
const (
	SchemeLocal Scheme = "file"
	SchemeHDFS  Scheme = "hdfs"
	SchemeS3    Scheme = "s3"
)

// FileRoot is the parsed value of file.root.
type FileRoot struct {
	Scheme Scheme
	// Host is the bucket on S3. On HDFS, it is a NameNode address, a nameservice, or empty for fs.defaultFS.
	Host string
	// Path is the directory. On S3 it is the key prefix, which may be empty, without a leading or trailing slash.
	Path string
}

// IsRolled reports whether files are completed by size and age, rather than appended to indefinitely.
func (f File) IsRolled() bool { return f.RollSize > 0 }

// ParseRoot returns the parts of f.Root, which loading has validated.
func (f File) ParseRoot() FileRoot {
	root, _ := parseFileRoot(f.Root)
	return root
}

func newFile() File {
	return File{
		Name: "{topic}.log", Format: FormatLines, MaxOpen: 256, IdleTimeout: time.Minute,
		Compression: FileUncompressed, S3: S3{SpoolLimit: 1 << 30},
	}
}

// parseFileRoot omits text from its errors, since a URL may contain a password.
func parseFileRoot(text string) (FileRoot, error) {
	if !regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]*://|(file|hdfs|s3):/)`).MatchString(text) {
		return FileRoot{Scheme: SchemeLocal, Path: text}, nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.User != nil || strings.ContainsAny(text, "?#") {
		return FileRoot{}, errors.New("must be a valid URL without credentials, query or fragment")
	}
	root := FileRoot{Scheme: Scheme(parsed.Scheme), Host: parsed.Host, Path: parsed.Path}
	switch root.Scheme {
	case SchemeLocal:
		if root.Host != "" && root.Host != "localhost" || root.Path == "" {
			return root, errors.New("must have a path and no host, as in file:///var/lib/relay")
		}
	case SchemeHDFS:
		if root.Path == "" {
			return root, errors.New("has no directory; use a URL such as hdfs://namenode:8020/logs")
		}
	case SchemeS3:
		root.Path = strings.Trim(root.Path, "/")
		if root.Host == "" || parsed.Port() != "" {
			return root, errors.New("must begin with a bucket, as in s3://archive/logs; file.endpoint sets the server")
		}
	default:
		return root, fmt.Errorf(
			"has the unknown URL scheme %q; use a directory, file://, hdfs:// or s3://",
			root.Scheme,
		)
	}
	return root, nil
}

func validateS3Endpoint(text string) error {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		return errors.New("must be an http or https URL without credentials, such as https://s3.example")
	}
	return nil
}

func (d *Destination) fileSettings() []setting {
	f := &d.File
	return append(d.prefixKeys(
		newRestartSetting("file.root", bindAnyText(&f.Root),
			"Directory, `hdfs://` URL or `s3://` URL to write files under."),
		newSetting("file.name", bindAnyText(&f.Name), "Template of a file's path below the root."),
		newSetting("file.format", bindEnum(&f.Format, FormatLines, FormatJSON),
			"`lines` has only the values; `json` has whole records."),
		newSetting("file.max_open", bindCount(&f.MaxOpen, 10_000), "Maximum number of open files."),
		newSetting("file.idle_timeout", bindDuration(&f.IdleTimeout, time.Second, 24*time.Hour),
			"Time after which an idle file is closed."),
		newSetting("file.compression", bindEnum(&f.Compression, FileUncompressed, FileGzip, FileZstd),
			"Codec of rolled files: `none`, `gzip` or `zstd`."),
		newSetting("file.roll_size", bindSize(&f.RollSize, 1<<10, 4<<30),
			"Size, after compression, at which a file is completed."),
		newSetting("file.roll_interval", bindDuration(&f.RollInterval, time.Second, 24*time.Hour),
			"Age at which a file is completed."),
	), d.s3Settings()...)
}

func (d *Destination) s3Settings() []setting {
	s3 := &d.File.S3
	return d.prefixKeys(
		newRestartSetting("file.endpoint", bindText(&s3.Endpoint, validateS3Endpoint),
			"URL of an S3-compatible server."),
		newSetting("file.region", bindAnyText(&s3.Region), "AWS region of the bucket."),
		newSetting("file.spool_directory", bindAnyText(&s3.SpoolDirectory),
			"Local directory that holds files until they are uploaded to S3."),
		newSetting("file.spool_limit", bindSize(&s3.SpoolLimit, 1<<20, 1<<40),
			"Amount of spooled data, not yet sent to S3, at which writes wait."),
	)
}

// validateFileDestination also applies the defaults of rolled files.
func (l *loader) validateFileDestination(d *Destination) {
	f := &d.File
	root, err := parseFileRoot(f.Root)
	if err != nil {
		l.errs.AddError(&l.Config, d.SettingKey("file.root"), err)
		return
	}
	if root.Scheme != SchemeS3 {
		for _, key := range l.listSetKeys(d.s3Settings()) {
			l.rejectSetting(key, "has no effect unless file.root is an s3:// URL; remove it")
		}
	}
	l.validateLinger(d)
	if root.Scheme == SchemeLocal && f.Compression == FileUncompressed && f.RollSize == 0 && f.RollInterval == 0 {
		return
	}
	f.RollSize = cmp.Or(f.RollSize, defaultRollSize)
	f.RollInterval = cmp.Or(f.RollInterval, defaultRollInterval)
	if !l.IsSet(d.SettingKey("file.idle_timeout")) {
		f.IdleTimeout = f.RollInterval // a shorter timeout would give a quiet topic one file per record
	}
	if !l.IsSet(d.SettingKey("linger")) {
		d.Linger = defaultRollLinger
	}
}
