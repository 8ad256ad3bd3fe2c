// Package keystore decodes Java's trust stores and key stores, in the JKS and PKCS12 formats, into PEM.
// The text of each error completes a sentence that begins with the name of the store. It has none of its contents.
package keystore

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// The errors for which a caller can name the setting to change.
var (
	ErrStorePassword = errors.New("cannot be opened with the store password")
	ErrKeyPassword   = errors.New("has a private key that cannot be decrypted with the key password")
	ErrPEM           = errors.New("is a PEM file")
)

// The errors in the contents of a store.
var (
	ErrFormat         = errors.New("is neither a JKS nor a PKCS12 file; convert it with keytool -importkeystore")
	ErrDER            = errors.New("is a certificate in DER format; add it to a store with keytool -importcert")
	ErrCorrupt        = errors.New("cannot be decoded")
	ErrNoCertificates = errors.New("contains no certificate; add the CA with keytool -importcert")
	ErrNoKey          = errors.New("contains no private key with a certificate; it may be a trust store")
	ErrMultipleKeys   = errors.New("contains more than one private key; " +
		"copy one to a new store with keytool -importkeystore -srcalias")
)

// Identity is a certificate chain, which begins with the leaf, and the leaf's private key. Both are PEM text.
type Identity struct{ Chain, Key string }

// DecodeTrustStore returns the trusted certificates of store as PEM text.
// As in Java, an empty password skips the integrity check of a JKS file.
func DecodeTrustStore(store []byte, password string) (string, error) {
	var certificates [][]byte
	var err error
	if isJKS(store) {
		certificates, err = decodeJKSCertificates(store, password)
	} else {
		certificates, err = decodePKCS12Certificates(store, password)
	}
	if err == nil && len(certificates) == 0 {
		err = ErrNoCertificates
	}
	return encodePEM("CERTIFICATE", certificates...), err
}

// DecodeKeyStore returns the only private key of store, with its chain. keyPassword applies to JKS only, and defaults
// to password.
func DecodeKeyStore(store []byte, password, keyPassword string) (Identity, error) {
	if isJKS(store) {
		return decodeJKSIdentity(store, password, keyPassword)
	}
	return decodePKCS12Identity(store, password)
}

// newIdentity takes a PKCS #8 key and certificates in DER.
func newIdentity(key []byte, chain [][]byte) Identity {
	return Identity{Chain: encodePEM("CERTIFICATE", chain...), Key: encodePEM("PRIVATE KEY", key)}
}

func isJKS(store []byte) bool { return bytes.HasPrefix(store, []byte{0xfe, 0xed, 0xfe, 0xed}) }

func wrapCorrupt(err error) error { return fmt.Errorf("%w: %w", ErrCorrupt, err) }

func encodePEM(blockType string, blocks ...[]byte) string {
	var text strings.Builder
	for _, block := range blocks {
		text.Write(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: block}))
	}
	return text.String()
}
