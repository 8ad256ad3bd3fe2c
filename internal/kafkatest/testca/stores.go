package testca

import (
	"bytes"
	"crypto/x509"
	"fmt"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// EncodePKCS12 returns a store with certificates in the given order, and with the key of keyOwner unless that is nil.
func EncodePKCS12(password string, keyOwner *Certificate, certificates ...*Certificate) []byte {
	var parsed []*x509.Certificate
	for _, certificate := range certificates {
		parsed = append(parsed, certificate.parsed)
	}
	encoder := pkcs12.Modern2023.WithIterations(1)
	if password == "" {
		encoder = pkcs12.Passwordless
	}
	if keyOwner == nil {
		return must(encoder.EncodeTrustStore(parsed, password))
	}
	return must(encoder.Encode(keyOwner.key, parsed[0], parsed[1:], password))
}

// EncodeJKS returns a store with an entry for each of trusted, and a key entry for each of chains.
func EncodeJKS(password, keyPassword string, trusted []*Certificate, chains ...[]*Certificate) []byte {
	store := jks.New()
	convert := func(c *Certificate) jks.Certificate { return jks.Certificate{Type: "X.509", Content: c.parsed.Raw} }
	for index, certificate := range trusted {
		entry := jks.TrustedCertificateEntry{Certificate: convert(certificate)}
		must(0, store.SetTrustedCertificateEntry(fmt.Sprint("ca", index), entry))
	}
	for index, chain := range chains {
		entry := jks.PrivateKeyEntry{PrivateKey: must(x509.MarshalPKCS8PrivateKey(chain[0].key))}
		for _, certificate := range chain {
			entry.CertificateChain = append(entry.CertificateChain, convert(certificate))
		}
		must(0, store.SetPrivateKeyEntry(fmt.Sprint("key", index), entry, []byte(keyPassword)))
	}
	var encoded bytes.Buffer
	must(0, store.Store(&encoded, []byte(password)))
	return encoded.Bytes()
}
