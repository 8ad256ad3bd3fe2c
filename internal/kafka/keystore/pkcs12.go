package keystore

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// decodePKCS12Certificates returns the trusted certificate entries. If store also has a key, it returns all of its
// certificates, because the library then does not report which are marked as trusted.
func decodePKCS12Certificates(store []byte, password string) ([][]byte, error) {
	if err := validatePKCS12Prefix(store); err != nil {
		return nil, err
	}
	certificates, err := pkcs12.DecodeTrustStore(store, password)
	if hasText(err, "no MAC in data") { // Java ignores the password of a passwordless store, such as its cacerts
		certificates, err = pkcs12.DecodeTrustStore(store, "")
	}
	if err == nil {
		return listDER(certificates), nil
	}
	_, first, others, chainErr := pkcs12.DecodeChain(store, password)
	switch {
	case chainErr == nil:
		return listDER(append(others, first)), nil
	case hasText(chainErr, "exactly one key bag"):
		return nil, ErrMultipleKeys
	}
	return nil, classifyPKCS12Error(err, ErrNoCertificates)
}

func decodePKCS12Identity(store []byte, password string) (Identity, error) {
	if err := validatePKCS12Prefix(store); err != nil {
		return Identity{}, err
	}
	key, first, others, err := pkcs12.DecodeChain(store, password)
	if err != nil {
		return Identity{}, classifyPKCS12Error(err, ErrNoKey)
	}
	signer, isSigner := key.(crypto.Signer)
	if !isSigner {
		return Identity{}, ErrNoKey
	}
	chain := buildChain(signer.Public(), slices.Insert(others, 0, first))
	if len(chain) == 0 {
		return Identity{}, ErrNoKey
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Identity{}, wrapCorrupt(err)
	}
	return newIdentity(encodedKey, listDER(chain)), nil
}

// buildChain returns the certificate of publicKey, followed by its issuers. certificates may be in any order, and may
// include unrelated ones, since keytool stores trusted CAs among those of the chain.
func buildChain(publicKey crypto.PublicKey, certificates []*x509.Certificate) (chain []*x509.Certificate) {
	index := slices.IndexFunc(certificates, func(certificate *x509.Certificate) bool {
		key, isComparable := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return isComparable && key.Equal(publicKey)
	})
	for index >= 0 {
		subject := certificates[index]
		chain = append(chain, subject)
		certificates = slices.DeleteFunc(certificates, subject.Equal)
		index = slices.IndexFunc(certificates, func(issuer *x509.Certificate) bool {
			return bytes.Equal(subject.RawIssuer, issuer.RawSubject) &&
				issuer.CheckSignature(subject.SignatureAlgorithm, subject.RawTBSCertificate, subject.Signature) == nil
		})
	}
	return chain
}

func validatePKCS12Prefix(store []byte) error {
	const constructedSequence = 0x20 | asn1.TagSequence
	switch {
	case len(store) > 0 && store[0] == constructedSequence:
		if _, err := x509.ParseCertificate(store); err == nil {
			return ErrDER
		}
		return nil
	case bytes.Contains(store, []byte("-----BEGIN ")):
		return ErrPEM
	}
	return ErrFormat
}

// classifyPKCS12Error returns missingErr if the store lacks the required entry. It matches the text of err where the
// library has no sentinel error.
func classifyPKCS12Error(err, missingErr error) error {
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return ErrStorePassword
	case hasText(err, "but this file has 0"), hasText(err, "private key missing"), hasText(err, "certificate missing"):
		return missingErr
	case hasText(err, "exactly one key bag"):
		return ErrMultipleKeys
	}
	return wrapCorrupt(err)
}

func hasText(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func listDER(certificates []*x509.Certificate) (encoded [][]byte) {
	for _, certificate := range certificates {
		encoded = append(encoded, certificate.Raw)
	}
	return encoded
}
