package config_test

import "testing"

func TestStoreSettingsAreValidated(t *testing.T) {
	for _, test := range []struct{ text, expectedKey string }{
		{"source.tls: {truststore_file: a, ca_file: b}", "source.tls.truststore_file"},
		{"source.tls: {truststore_file: a, verify: none}", "source.tls.truststore_file"},
		{"source.tls: {truststore_file: a, enabled: false}", "source.tls.truststore_file"},
		{"source.tls: {keystore_file: a, cert_file: b, key_file: c}", "source.tls.keystore_file"},
		{"source.tls: {keystore_file: a, key_file: c}", "source.tls.keystore_file"},
		{"source.tls: {keystore_file: a, key_password: b, key_password_file: c}", "source.tls.key_password"},
		{"source.tls: {cert_file: a, key_file: b, key_password: c}", "source.tls.key_password"},
		{"destination.tls: {truststore_password_file: a}", "destination.tls.truststore_password_file"},
		{"source.registry: {url: 'https://r', tls: {keystore_password: a}}", "source.registry.tls.keystore_password"},
		{"source.registry: {url: 'http://r', tls: {truststore_file: a}}", "source.registry.url"},
	} {
		_, errs := loadConfig(t, test.text, newRequiredVariables())
		if len(errs) != 1 || errs[0].Key != test.expectedKey {
			t.Errorf("%s has the errors %v, expected one for %s", test.text, errs, test.expectedKey)
		}
	}
}

func TestAStoreEnablesTLS(t *testing.T) {
	const text = "source.tls.truststore_file: a\ndestination.tls.keystore_file: b"
	cfg, errs := loadConfig(t, text, newRequiredVariables())
	if errs != nil || !cfg.Source.UsesTLS() || !cfg.AllDestinations()[0].UsesTLS() {
		t.Errorf("TLS is off for a cluster with a store; errors: %v", errs)
	}
}
