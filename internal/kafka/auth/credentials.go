package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kafkarelay/kafka-relay/config"
)

// Credentials is an immutable snapshot of one connection's certificates and secrets.
type Credentials struct {
	Secrets
	// TLS is the configuration for Go clients. It is nil if TLS is disabled.
	TLS        *tls.Config
	tokenRoots *x509.CertPool
}

// Secrets is the comparable part of [Credentials].
type Secrets struct {
	Certificates
	Username, Password string
	clientSecret       string
}

// Certificates holds normalized PEM text. A field is empty if its file is not configured.
type Certificates struct{ CA, Certificate, Key string }

// FileError is a validation error in the file that the setting Key names. Message completes a sentence that begins with
// Key. It never includes the file's contents or its path, which may be a secret that was put in the wrong setting.
type FileError struct{ Key, Message string }

// fileReader reads credential files and accumulates their errors.
type fileReader struct{ errors []FileError }

func (r *fileReader) addError(key, message string) {
	r.errors = append(r.errors, FileError{key, message})
}

func readCredentials(connection config.Connection, stores *storeCache) (*Credentials, []FileError) {
	var r fileReader
	sasl := connection.SASL
	files := connection.TLS
	c := &Credentials{Secrets: Secrets{
		Username:     r.readSecret("sasl.username_file", sasl.Username),
		Password:     r.readSecret("sasl.password_file", sasl.Password),
		clientSecret: r.readSecret("sasl.oidc.client_secret_file", sasl.OIDC.ClientSecret),
		Certificates: Certificates{
			CA:          r.readPEM("tls.ca_file", files.CAFile, "CERTIFICATE"),
			Certificate: r.readPEM("tls.cert_file", files.CertFile, "CERTIFICATE"),
			Key:         r.readPEM("tls.key_file", files.KeyFile, "PRIVATE KEY"),
		},
	}}
	if files.TrustStore.File != "" {
		c.CA = r.readTrustStore(connection, &stores.trustStore)
	}
	if files.KeyStore.File != "" {
		identity := r.readKeyStore(connection, &stores.keyStore)
		c.Certificate = identity.Chain
		c.Key = identity.Key
	}
	c.tokenRoots = r.parseRoots("sasl.oidc.ca_file", r.readPEM("sasl.oidc.ca_file", sasl.OIDC.CAFile, "CERTIFICATE"))
	if !connection.UsesTLS() {
		return c, r.errors
	}
	c.TLS = newTLSConfig(files.Verify, r.parseRoots(files.TrustKey(), c.CA))
	if c.Certificate != "" && c.Key != "" {
		pair, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key))
		if err != nil && files.KeyStore.File != "" {
			r.addError("tls.keystore_file", "has an unusable key or certificate: "+err.Error())
		} else if err != nil {
			r.addError("tls.key_file", "does not match "+connection.EnvVariable("tls.cert_file")+": "+err.Error())
		}
		// Unlike librdkafka, crypto/tls would not send a certificate whose issuer the broker does not list.
		c.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return c, r.errors
}

func (r *fileReader) readFile(key, path string) (data []byte, isReadable bool) {
	const maxFileBytes = 1 << 20 // four times the bundle of all public CA certificates
	file, err := os.Open(path)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
		_ = file.Close()
	}
	if pathErr, found := errors.AsType[*fs.PathError](err); found {
		err = pathErr.Err
	}
	switch {
	case err != nil:
		r.addError(key, "names a file that cannot be read: "+err.Error())
	case len(data) > maxFileBytes:
		r.addError(key, "names a file larger than 1MiB")
	default:
		return data, true
	}
	return nil, false
}

func (r *fileReader) readText(key, path string) (text string, isReadable bool) {
	data, isReadable := r.readFile(key, path)
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data) // it replaces invalid input
	return strings.TrimSpace(string(decoded)), isReadable
}

func (r *fileReader) readSecret(key string, secret config.Secret) string {
	if secret.File == "" {
		return secret.Text
	}
	text, isReadable := r.readText(key, secret.File)
	if isReadable && (text == "" || strings.ContainsAny(text, "\r\n\x00")) {
		r.addError(key, "names a file that must contain exactly one line of text")
	}
	return text
}

// readPEM returns only the blocks of blockType, so that one file can contain a certificate and its key.
func (r *fileReader) readPEM(key, path, blockType string) string {
	if path == "" {
		return ""
	}
	text, isReadable := r.readText(key, path)
	var lines, blocks strings.Builder
	for line := range strings.Lines(text) { // a block that was pasted into YAML is indented
		lines.WriteString(strings.TrimSpace(line) + "\n")
	}
	for block, rest := pem.Decode([]byte(lines.String())); block != nil; block, rest = pem.Decode(rest) {
		if !strings.HasSuffix(block.Type, blockType) {
			continue
		}
		if strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["DEK-Info"] != "" {
			r.addError(key, "contains an encrypted key; decrypt it with openssl pkey")
			return ""
		}
		_ = pem.Encode(&blocks, &pem.Block{Type: block.Type, Bytes: block.Bytes}) // cannot fail without headers
	}
	if isReadable && blocks.Len() == 0 {
		const advice = "convert DER with openssl, and use tls.truststore_file or tls.keystore_file for JKS and PKCS12"
		r.addError(key, "contains no "+strings.ToLower(blockType)+" in PEM format; "+advice)
	}
	return blocks.String()
}

// parseRoots returns nil, which selects the system's CA certificates, if certificates is empty.
func (r *fileReader) parseRoots(key, certificates string) *x509.CertPool {
	if certificates == "" {
		return nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(certificates)) {
		r.addError(key, "contains no certificate that can be parsed")
	}
	return pool
}
