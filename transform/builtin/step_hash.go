package builtin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"uuid"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type hashOptions struct {
	Fields     stringList `help:"Paths of fields, or names of headers. Without them, the whole key or value."`
	As         string     `enum:"hex,integer,uuid,email" default:"hex" help:"The format of the hash."`
	Normalize  string     `enum:"none,lower" default:"none" help:"lower trims spaces and converts to lower case first."`
	Secret     string     `help:"The HMAC key."`
	SecretFile string     `yaml:"secret_file" help:"A file that contains the HMAC key."`
}

// hashSecrets maps each secret_file to its secret. Validation adds the entries and workers only read them,
// so all workers use the validated secret even if its file changes meanwhile.
type hashSecrets map[string]string

func (secrets hashSecrets) newHashEdit(options hashOptions, s *builtinStep) (edit, error) {
	secret := secrets[options.SecretFile]
	if secret == "" || options.Secret != "" {
		var err error
		secret, err = options.loadSecret()
		s.recordError(err)
		if err == nil && options.SecretFile != "" {
			secrets[options.SecretFile] = secret
		}
	}
	format, rule := newDigestFormatter(s.chooseOption("as", options.As))
	normalizer := s.newNormalizer(options.Normalize)
	mac := hmac.New(sha256.New, []byte(secret))
	sum := make([]byte, 0, sha256.Size)
	return s.newRewriteEdit(options.Fields, rule, func(old content, buffer []byte) (content, error) {
		if old.kind == jsondoc.Object {
			return old, newTypeError(old.kind, "text or a number")
		}
		mac.Reset()
		mac.Write(normalizer.normalize(old.text))
		return format(mac.Sum(sum), buffer), nil
	}), nil
}

// ReadHashSecret returns the secret and the secret_file of a hash step. secret is empty if it is invalid,
// and both are for any other step.
func ReadHashSecret(spec step.Spec) (secret, file string) {
	options, err := strictyaml.DecodeWithDefaults(hashOptions{}, spec.Options)
	if err != nil || !strings.EqualFold(spec.Name, "hash") {
		return "", ""
	}
	secret, _ = options.loadSecret()
	return secret, options.SecretFile
}

// loadSecret returns the HMAC key. It is trimmed, because a line ending or byte order mark would change every hash.
func (o hashOptions) loadSecret() (string, error) {
	if (o.Secret == "") == (o.SecretFile == "") {
		return "", errors.New("needs either secret or secret_file; an unkeyed hash allows a dictionary attack")
	}
	if regexp.MustCompile(`^\s*\$(\{.*\}|\(.*\)|[A-Z_]+)\s*$`).MatchString(o.Secret) {
		return "", errors.New("secret looks like a variable, but only ${env:NAME} in the settings file is replaced; " +
			"use that or secret_file")
	}
	if o.SecretFile != "" {
		text, err := os.ReadFile(o.SecretFile)
		if err != nil {
			return "", fmt.Errorf("secret_file cannot be read: %w", err)
		}
		o.Secret = strings.TrimPrefix(string(text), "\ufeff")
	}
	o.Secret = strings.Trim(o.Secret, " \t\r\n")
	if o.Secret == "" {
		return "", errors.New("the secret is empty")
	}
	return o.Secret, nil
}

// newDigestFormatter returns the formatter for the option as, and the Kafka Connect type of its results.
func newDigestFormatter(as string) (func(sum, buffer []byte) content, connect.TypeRule) {
	switch as {
	case "integer":
		return formatIntegerDigest, connect.TypeRule{To: connect.Int64}
	case "uuid":
		return formatUUIDDigest, connect.TypeRule{To: connect.String, Preserves: (*connect.Type).IsUUID}
	case "email":
		return formatEmailDigest, connect.TypeRule{To: connect.String}
	}
	return newHexDigestFormatter(), connect.TypeRule{To: connect.String}
}

func formatIntegerDigest(sum, buffer []byte) content {
	return content{jsondoc.Number, strconv.AppendUint(buffer, binary.BigEndian.Uint64(sum)>>1, 10)}
}

func formatUUIDDigest(sum, buffer []byte) content {
	id := uuid.UUID(sum)
	id[6] = id[6]&0x0f | 0x80 // version 8, for custom schemes
	id[8] = id[8]&0x3f | 0x80 // the RFC 9562 variant
	text, _ := id.AppendText(buffer)
	return content{jsondoc.String, text}
}

func formatEmailDigest(sum, buffer []byte) content {
	return content{jsondoc.String, append(hex.AppendEncode(buffer, sum[:16]), "@hashed.invalid"...)}
}

// newHexDigestFormatter looks up two digits at a time, where hex.AppendEncode looks up one.
func newHexDigestFormatter() func(sum, buffer []byte) content {
	var pairs [256][2]byte
	for value := range pairs {
		hex.Encode(pairs[value][:], []byte{byte(value)})
	}
	return func(sum, buffer []byte) content {
		digits := slices.Grow(buffer, 2*sha256.Size)[:2*sha256.Size]
		for index, value := range (*[sha256.Size]byte)(sum) {
			*(*[2]byte)(digits[2*index:]) = pairs[value]
		}
		return content{jsondoc.String, digits}
	}
}
