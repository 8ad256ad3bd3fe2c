package keystore

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"errors"
	"slices"
	"strings"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
)

// decodeJKSCertificates returns what Java trusts: each trusted certificate entry, and the leaf of each key entry.
func decodeJKSCertificates(store []byte, password string) (certificates [][]byte, err error) {
	if password == "" {
		store = replaceDigest(store)
	}
	entries, err := loadJKS(store, password)
	if err != nil {
		return nil, err
	}
	for _, alias := range entries.Aliases() {
		if entry, err := entries.GetTrustedCertificateEntry(alias); err == nil {
			certificates = append(certificates, entry.Certificate.Content)
		}
		chain, _ := entries.GetPrivateKeyEntryCertificateChain(alias) // nil for any other type of entry
		if len(chain) > 0 {
			certificates = append(certificates, chain[0].Content)
		}
	}
	return certificates, nil
}

func decodeJKSIdentity(store []byte, password, keyPassword string) (Identity, error) {
	entries, err := loadJKS(store, password)
	if err != nil {
		return Identity{}, err
	}
	aliases := slices.DeleteFunc(
		entries.Aliases(),
		func(alias string) bool { return !entries.IsPrivateKeyEntry(alias) },
	)
	if len(aliases) == 0 {
		return Identity{}, ErrNoKey
	}
	if len(aliases) > 1 {
		return Identity{}, ErrMultipleKeys
	}
	encodedPassword, err := encodeJKSPassword(cmp.Or(keyPassword, password))
	if err != nil {
		return Identity{}, err
	}
	entry, err := entries.GetPrivateKeyEntry(aliases[0], encodedPassword)
	if err != nil {
		return Identity{}, classifyJKSError(err, ErrKeyPassword)
	}
	var chain [][]byte
	for _, certificate := range entry.CertificateChain {
		chain = append(chain, certificate.Content)
	}
	if len(chain) == 0 {
		return Identity{}, ErrNoKey
	}
	return newIdentity(entry.PrivateKey, chain), nil
}

func loadJKS(store []byte, password string) (jks.KeyStore, error) {
	// The order must be stable, or each reload would look like a rotation.
	entries := jks.New(jks.WithOrderedAliases(), jks.WithCaseExactAliases())
	encodedPassword, err := encodeJKSPassword(password)
	if err != nil {
		return entries, err
	}
	if err := entries.Load(bytes.NewReader(store), encodedPassword); err != nil {
		return entries, classifyJKSError(err, ErrStorePassword)
	}
	return entries, nil
}

// classifyJKSError returns passwordErr for a digest mismatch, for which the library has no sentinel error.
func classifyJKSError(err, passwordErr error) error {
	if strings.Contains(err.Error(), "invalid digest") {
		return passwordErr
	}
	return wrapCorrupt(err)
}

// encodeJKSPassword returns password in ISO 8859-1, because the library widens each byte to a UTF-16 code unit.
func encodeJKSPassword(password string) ([]byte, error) {
	encoded, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(password))
	if err != nil {
		return nil, errors.New("is a JKS file, for which only ISO 8859-1 passwords are supported; change the password")
	}
	return encoded, nil
}

// replaceDigest returns store with the trailing digest of the empty password, since the library always verifies it.
func replaceDigest(store []byte) []byte {
	const digestSalt = "Mighty Aphrodite" // a constant of the JKS format
	body := store[:max(0, len(store)-sha1.Size)]
	digest := sha1.Sum(slices.Concat([]byte(digestSalt), body))
	return slices.Concat(body, digest[:])
}
