package config

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// TLS holds the encryption settings of a Connection.
type TLS struct {
	Enabled                   *bool // nil if unset: see [Connection.UsesTLS]
	CAFile, CertFile, KeyFile string
	TrustStore, KeyStore      Store
	KeyPassword               Secret // of the private key in a JKS KeyStore
	Verify                    Verify
	impliedByURL              bool // all of a registry's URLs are https
}

// Verify is the level of server certificate verification.
type Verify string

// The values of tls.verify.
const (
	VerifyFull  Verify = "full"
	VerifyChain Verify = "chain"
	VerifyNone  Verify = "none"
)

// SASL holds the authentication settings of a Connection.
type SASL struct {
	Mechanism          Mechanism // empty for no authentication
	Username, Password Secret
	OIDC               OIDC
	AWS                AWS
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The values of sasl.mechanism. All but MechanismIAM are Kafka's own mechanism names.
const (
	MechanismPlain    Mechanism = "PLAIN"
	MechanismScram256 Mechanism = "SCRAM-SHA-256"
	MechanismScram512 Mechanism = "SCRAM-SHA-512"
	MechanismOAuth    Mechanism = "OAUTHBEARER"
	MechanismIAM      Mechanism = "AWS_MSK_IAM"
)

// UsesToken reports whether m authenticates with a token rather than a password.
func (m Mechanism) UsesToken() bool { return m == MechanismOAuth || m == MechanismIAM }

// Secret is either literal text, or the path of a file whose content may be rotated.
type Secret struct{ Text, File string }

// OIDC holds the settings of the OAuth client credentials grant.
type OIDC struct {
	TokenURL, ClientID string
	ClientSecret       Secret
	Scopes             []string
	Audience, CAFile   string
	Extensions         []string // each is name=value
}

// AWS holds the MSK IAM settings. The credentials come from the AWS SDK's default chain.
type AWS struct{ Region, RoleARN string }

// UsesTLS returns tls.enabled with its default applied.
func (c Connection) UsesTLS() bool {
	if c.TLS.Enabled != nil {
		return *c.TLS.Enabled
	}
	hasFiles := cmp.Or(c.TLS.CAFile, c.TLS.CertFile, c.TLS.TrustStore.File, c.TLS.KeyStore.File) != ""
	return c.TLS.impliedByURL || hasFiles || c.TLS.Verify != VerifyFull || c.SASL.Mechanism == MechanismIAM
}

func listMechanisms() []Mechanism {
	return []Mechanism{MechanismPlain, MechanismScram256, MechanismScram512, MechanismOAuth, MechanismIAM}
}

func bindMechanism(field *Mechanism) binding {
	return bindScalar(field, parseMechanism, formatText).withSchema(yamlschema.NewEnum(listMechanisms()...))
}

func parseMechanism(text string) (Mechanism, error) {
	if strings.EqualFold(text, "GSSAPI") || strings.EqualFold(text, "kerberos") {
		return "", errors.New("cannot be Kerberos, because the bundled librdkafka is built without it; " +
			"use SCRAM, OAUTHBEARER or mutual TLS")
	}
	return parseEnum(text, listMechanisms()...)
}

// bindTokenURL displays the URL without its query, which may contain a secret.
func bindTokenURL(field *string) binding {
	return binding{set: bindText(field, validateTokenURL).set, format: func() string {
		if base, _, hasQuery := strings.Cut(*field, "?"); hasQuery {
			return base + "?" + hiddenValue
		}
		return *field
	}}
}

// validateTokenURL omits text from its error, because the URL may contain a secret.
func validateTokenURL(text string) error {
	if !isHTTPURLWithoutCredentials(text) {
		return errors.New("must be a URL such as https://login.example/oauth2/token, without credentials")
	}
	return nil
}

func isHTTPURLWithoutCredentials(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && parsed.User == nil &&
		(parsed.Scheme == "https" || parsed.Scheme == "http")
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

func validateSASLExtension(text string) error {
	if !regexp.MustCompile(`^[A-Za-z]+=[!-~]+$`).MatchString(text) || strings.HasPrefix(text, "auth=") {
		return errors.New("must list entries such as logicalCluster=lkc-1, with only letters in each name")
	}
	return nil
}

// validateSecurity rejects TLS and SASL settings of c that are incomplete, ignored or unsafe, so that a connection
// never appears more secure than it is.
func (l *loader) validateSecurity(c Connection) {
	if l.errs.hasKey(c.SettingKey("sasl.mechanism")) {
		return
	}
	l.validateRequiredCredentials(c)
	l.rejectIgnoredSecuritySettings(c)
	l.validateStores(c)
	l.validateEncryption(c)
	for name := range c.Properties {
		replacement := findSecurityReplacementKey(name)
		if replacement != "" && (l.Client == ClientFranz || c.UsesTLS() || c.SASL.Mechanism != "") {
			l.rejectSetting(c.SettingKey("properties."+name), "cannot be combined with the tls and sasl settings, "+
				"or with client franz; use %s", c.EnvVariable(replacement))
		}
	}
}

func (l *loader) validateRequiredCredentials(c Connection) {
	var requiredKeys []string
	switch c.SASL.Mechanism {
	case MechanismPlain, MechanismScram256, MechanismScram512:
		requiredKeys = []string{"sasl.username", "sasl.password"}
	case MechanismOAuth:
		requiredKeys = []string{"sasl.oidc.token_url", "sasl.oidc.client_id", "sasl.oidc.client_secret"}
	case MechanismIAM:
		requiredKeys = []string{"sasl.aws.region"}
	}
	method := string(c.SASL.Mechanism)
	if !l.IsSet(c.SettingKey("sasl.mechanism")) { // a registry's mechanism is inferred
		method = "authentication"
	}
	for _, relativeKey := range requiredKeys {
		key := c.SettingKey(relativeKey)
		hasFile := l.IsSet(key + "_file")
		if l.IsSet(key) && hasFile {
			l.rejectSetting(key, "cannot be combined with %s; remove one", EnvVariable(key+"_file"))
		} else if !l.IsSet(key) && !hasFile {
			l.rejectSetting(key, "is not set, but %s requires it", method)
		}
	}
}

func (l *loader) rejectIgnoredSecuritySettings(c Connection) {
	mechanism := c.SASL.Mechanism
	isSectionUsed := map[string]bool{
		"tls":       c.UsesTLS(),
		"sasl":      mechanism != "" && !mechanism.UsesToken(),
		"sasl.oidc": mechanism == MechanismOAuth,
		"sasl.aws":  mechanism == MechanismIAM,
	}
	for _, setting := range new(Connection).securitySettings() {
		relativeKey := strings.TrimPrefix(setting.key, ".")
		section := getParentKey(relativeKey)
		key := c.SettingKey(relativeKey)
		switch {
		case !l.IsSet(key), isSectionUsed[section], relativeKey == "tls.enabled", relativeKey == "sasl.mechanism":
		case section != "tls":
			l.rejectSetting(key, "has no effect without a mechanism that uses it; remove it, or set %s",
				c.EnvVariable("sasl.mechanism"))
		case c.TLS.Enabled != nil: // if it is nil, a later validation reports the file that is missing
			l.rejectSetting(key, "has no effect while TLS is off; remove it, or set %s=true",
				c.EnvVariable("tls.enabled"))
		}
	}
}

func (l *loader) validateEncryption(c Connection) {
	tls := c.TLS
	if tls.Verify == VerifyNone && cmp.Or(tls.CAFile, tls.TrustStore.File) != "" {
		l.rejectSetting(c.SettingKey(tls.TrustKey()), "has no effect, because %s is none; "+
			"set that to chain to skip only host name verification", c.EnvVariable("tls.verify"))
	}
	const incompleteKeyPair = "is not set, but mutual TLS requires both a certificate and a key; they may be one file"
	usesPEM := tls.KeyStore.File == "" // otherwise validateStores has reported the conflict
	if usesPEM && tls.CertFile == "" && tls.KeyFile != "" {
		l.rejectSetting(c.SettingKey("tls.cert_file"), incompleteKeyPair)
	}
	if usesPEM && tls.KeyFile == "" && tls.CertFile != "" {
		l.rejectSetting(c.SettingKey("tls.key_file"), incompleteKeyPair)
	}
	mechanism := c.SASL.Mechanism
	if (mechanism == MechanismPlain || mechanism == MechanismOAuth) && !c.UsesTLS() && tls.Enabled == nil {
		l.rejectSetting(c.SettingKey("tls.enabled"), "is not set, so %s would send its credentials unencrypted; "+
			"set it to true, or to false to allow that", mechanism)
	}
	tokenURL, err := url.Parse(c.SASL.OIDC.TokenURL)
	if err == nil && tokenURL.Scheme == "http" && c.UsesTLS() && !isLoopback(tokenURL.Hostname()) {
		l.rejectSetting(c.SettingKey("sasl.oidc.token_url"),
			"begins with http://, so the client secret would be sent unencrypted; use https://")
	}
}

// findSecurityReplacementKey returns the relative key to use instead of a raw security property, or "" for any other.
func findSecurityReplacementKey(property string) string {
	for _, replacement := range []struct{ prefix, key string }{
		{"security.protocol", "tls.enabled"},
		{"ssl.ca.", "tls.ca_file"},
		{"ssl.certificate.", "tls.cert_file"},
		{"ssl.keystore.", "tls.keystore_file"},
		{"ssl.key", "tls.key_file"},
		{"enable.ssl.", "tls.verify"},
		{"ssl.endpoint.", "tls.verify"},
		{"sasl.username", "sasl.username"},
		{"sasl.password", "sasl.password"},
		{"sasl.", "sasl.mechanism"},
	} {
		if strings.HasPrefix(property, replacement.prefix) {
			return replacement.key
		}
	}
	return ""
}
