package auth

import (
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka/keystore"
)

// storeCache holds the last decoding of a connection's stores. The files are read every second, and decoding PKCS12
// takes tens of thousands of key derivation rounds.
type storeCache struct {
	trustStore decodedStore[string]
	keyStore   decodedStore[keystore.Identity]
}

// storeInput is all that the decoding of a store depends on.
type storeInput struct{ data, password, keyPassword string }

type decodedStore[Result any] struct {
	input  *storeInput // nil before the first decoding
	result Result
	err    error
}

// update calls decode, unless the result for input is cached.
func (d *decodedStore[Result]) update(input storeInput, decode func(data []byte) (Result, error)) {
	if d.input == nil || *d.input != input {
		d.input = &input
		d.result, d.err = decode([]byte(input.data))
	}
}

// readTrustStore returns the certificates of tls.truststore_file as PEM text.
func (r *fileReader) readTrustStore(connection config.Connection, cache *decodedStore[string]) string {
	input, isReadable := r.readStore("tls.truststore", connection.TLS.TrustStore, config.Secret{})
	if !isReadable {
		return ""
	}
	cache.update(input, func(data []byte) (string, error) { return keystore.DecodeTrustStore(data, input.password) })
	r.addStoreError(connection, "tls.truststore", "tls.ca_file", cache.err)
	return cache.result
}

func (r *fileReader) readKeyStore(
	connection config.Connection, cache *decodedStore[keystore.Identity],
) keystore.Identity {
	input, isReadable := r.readStore("tls.keystore", connection.TLS.KeyStore, connection.TLS.KeyPassword)
	if !isReadable {
		return keystore.Identity{}
	}
	cache.update(input, func(data []byte) (keystore.Identity, error) {
		return keystore.DecodeKeyStore(data, input.password, input.keyPassword)
	})
	r.addStoreError(connection, "tls.keystore", "tls.cert_file", cache.err)
	return cache.result
}

// readStore reads the files of the store whose settings begin with keyPrefix.
func (r *fileReader) readStore(
	keyPrefix string, store config.Store, keyPassword config.Secret,
) (_ storeInput, isReadable bool) {
	previousErrorCount := len(r.errors)
	data, _ := r.readFile(keyPrefix+"_file", store.File)
	input := storeInput{
		data:        string(data),
		password:    r.readSecret(keyPrefix+"_password_file", store.Password),
		keyPassword: r.readSecret("tls.key_password_file", keyPassword),
	}
	return input, len(r.errors) == previousErrorCount
}

// addStoreError adds err, if it is not nil, with the setting to change. pemKey is the setting for a PEM file.
func (r *fileReader) addStoreError(connection config.Connection, keyPrefix, pemKey string, err error) {
	if err == nil {
		return
	}
	const passwordAdvice = "; set the correct one in %s or %[1]s_FILE"
	var advice string
	switch {
	case errors.Is(err, keystore.ErrStorePassword):
		advice = fmt.Sprintf(passwordAdvice, connection.EnvVariable(keyPrefix+"_password"))
	case errors.Is(err, keystore.ErrKeyPassword):
		advice = fmt.Sprintf(passwordAdvice, connection.EnvVariable("tls.key_password"))
	case errors.Is(err, keystore.ErrPEM):
		advice = "; use " + connection.EnvVariable(pemKey) + " instead"
	}
	r.addError(keyPrefix+"_file", err.Error()+advice)
}
