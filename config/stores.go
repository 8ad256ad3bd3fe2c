package config

// Store is a Java trust store or key store, in the JKS or PKCS12 format.
type Store struct {
	File     string
	Password Secret
}

// TrustKey returns the relative key of the setting that names the trusted CA certificates.
func (t TLS) TrustKey() string {
	if t.TrustStore.File != "" {
		return "tls.truststore_file"
	}
	return "tls.ca_file"
}

// IdentityKey returns the relative key of the setting that names the client certificate.
func (t TLS) IdentityKey() string {
	if t.KeyStore.File != "" {
		return "tls.keystore_file"
	}
	return "tls.cert_file"
}

// validateStores rejects a store that is combined with the PEM files that it replaces, and a password without a store.
func (l *loader) validateStores(c Connection) {
	isSet := func(relativeKey string) bool { return l.IsSet(c.SettingKey(relativeKey)) }
	for _, conflict := range []struct{ key, otherKey string }{
		{"tls.truststore_file", "tls.ca_file"},
		{"tls.keystore_file", "tls.cert_file"},
		{"tls.keystore_file", "tls.key_file"},
		{"tls.truststore_password", "tls.truststore_password_file"},
		{"tls.keystore_password", "tls.keystore_password_file"},
		{"tls.key_password", "tls.key_password_file"},
	} {
		if isSet(conflict.key) && isSet(conflict.otherKey) {
			l.rejectSetting(c.SettingKey(conflict.key), "cannot be combined with %s; remove one",
				c.EnvVariable(conflict.otherKey))
		}
	}
	for _, dependency := range []struct{ passwordKey, storeKey string }{
		{"tls.truststore_password", "tls.truststore_file"},
		{"tls.keystore_password", "tls.keystore_file"},
		{"tls.key_password", "tls.keystore_file"},
	} {
		for _, key := range []string{dependency.passwordKey, dependency.passwordKey + "_file"} {
			if isSet(key) && !isSet(dependency.storeKey) {
				l.rejectSetting(c.SettingKey(key), "has no effect without %s", c.EnvVariable(dependency.storeKey))
			}
		}
	}
}
