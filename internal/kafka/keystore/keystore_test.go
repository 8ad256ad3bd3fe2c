package keystore_test

import (
	"encoding/pem"
	"errors"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka/keystore"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

type certificates = []*testca.Certificate

func TestDecodeTrustStore(t *testing.T) {
	first := testca.New()
	second := testca.New()
	leaf := second.Issue("relay", time.Hour)
	both := first.PEM() + second.PEM()
	jksStore := testca.EncodeJKS("secret", "", certificates{first, second})
	pkcs12Store := testca.EncodePKCS12("secret", nil, first, second)
	for name, test := range map[string]struct {
		store              []byte
		password, expected string
		expectedErr        error
	}{
		"JKS":                  {jksStore, "secret", both, nil},
		"JKS without password": {jksStore, "", both, nil},
		"JKS, wrong password":  {jksStore, "wrong", "", keystore.ErrStorePassword},
		"JKS, Latin-1":         {testca.EncodeJKS("s\xe9cret", "", certificates{first}), "sécret", first.PEM(), nil},
		"JKS, empty":           {testca.EncodeJKS("secret", "", nil), "secret", "", keystore.ErrNoCertificates},
		"JKS, truncated":       {jksStore[:100], "secret", "", keystore.ErrCorrupt},
		"JKS with a key": {
			testca.EncodeJKS("secret", "key", certificates{first}, certificates{leaf, second}),
			"secret", first.PEM() + leaf.PEM(), nil,
		},
		"PKCS12":                  {pkcs12Store, "secret", both, nil},
		"PKCS12 without password": {pkcs12Store, "", "", keystore.ErrStorePassword},
		"PKCS12, wrong password":  {pkcs12Store, "wrong", "", keystore.ErrStorePassword},
		"PKCS12, passwordless":    {testca.EncodePKCS12("", nil, first), "changeit", first.PEM(), nil},
		"PKCS12, empty":           {testca.EncodePKCS12("secret", nil), "secret", "", keystore.ErrNoCertificates},
		"PKCS12, truncated":       {pkcs12Store[:100], "secret", "", keystore.ErrCorrupt},
		"PKCS12 with a key": {
			testca.EncodePKCS12("secret", leaf, leaf, first), "secret", first.PEM() + leaf.PEM(), nil,
		},
		"PEM":        {[]byte(both), "", "", keystore.ErrPEM},
		"JCEKS":      {[]byte{0xce, 0xce, 0xce, 0xce}, "", "", keystore.ErrFormat},
		"empty file": {nil, "", "", keystore.ErrFormat},
	} {
		actual, err := keystore.DecodeTrustStore(test.store, test.password)
		if actual != test.expected || !errors.Is(err, test.expectedErr) {
			t.Errorf("%s: error = %v, expected %v; certificates:\n%s", name, err, test.expectedErr, actual)
		}
	}
	block, _ := pem.Decode([]byte(first.PEM()))
	if _, err := keystore.DecodeTrustStore(block.Bytes, ""); !errors.Is(err, keystore.ErrDER) {
		t.Errorf("a DER certificate gives the error %v", err)
	}
}

func TestDecodeKeyStore(t *testing.T) {
	ca := testca.New()
	unrelated := testca.New()
	leaf := ca.Issue("relay", time.Hour)
	chain := certificates{leaf, ca}
	jksStore := testca.EncodeJKS("secret", "key", certificates{unrelated}, chain)
	for name, test := range map[string]struct {
		store       []byte
		keyPassword string
		expectedErr error
	}{
		"JKS":                       {testca.EncodeJKS("secret", "secret", nil, chain), "", nil},
		"JKS with a key password":   {jksStore, "key", nil},
		"JKS, missing key password": {jksStore, "", keystore.ErrKeyPassword},
		"JKS, wrong password":       {testca.EncodeJKS("other", "key", nil, chain), "key", keystore.ErrStorePassword},
		"JKS trust store":           {testca.EncodeJKS("secret", "", chain), "", keystore.ErrNoKey},
		"JKS with two keys":         {testca.EncodeJKS("secret", "", nil, chain, chain), "", keystore.ErrMultipleKeys},
		"PKCS12":                    {testca.EncodePKCS12("secret", leaf, leaf, ca), "", nil},
		"PKCS12, CAs first":         {testca.EncodePKCS12("secret", leaf, unrelated, ca, leaf, ca), "", nil},
		"PKCS12, wrong password":    {testca.EncodePKCS12("other", leaf, leaf), "", keystore.ErrStorePassword},
		"PKCS12 trust store":        {testca.EncodePKCS12("secret", nil, ca), "", keystore.ErrNoKey},
		"PKCS12 without the leaf":   {testca.EncodePKCS12("secret", leaf, ca), "", keystore.ErrNoKey},
	} {
		var expected keystore.Identity
		if test.expectedErr == nil {
			expected = keystore.Identity{Chain: leaf.PEM() + ca.PEM(), Key: leaf.KeyPEM()}
		}
		actual, err := keystore.DecodeKeyStore(test.store, "secret", test.keyPassword)
		if actual != expected || !errors.Is(err, test.expectedErr) {
			t.Errorf("%s: error = %v, expected %v; chain:\n%s", name, err, test.expectedErr, actual.Chain)
		}
	}
}
