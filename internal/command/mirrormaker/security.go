package mirrormaker

import (
	"encoding/base64"
	"encoding/pem"
	"path"
	"regexp"
	"strings"
)

// connection converts the properties of the client for one side of a flow.
type connection struct {
	*converter
	side, alias string
	listKeys    func(name string) []string
}

func (c connection) find(name string) property { return c.file.find(c.listKeys(name)...) }

// addSetting takes a key that is relative to the side.
func (c connection) addSetting(key, value string, origin property) {
	c.add(c.side+"."+key, value, origin)
}

func (c connection) convertBrokers() {
	servers := c.find("bootstrap.servers")
	var brokers []string
	for _, address := range servers.splitList() {
		// Kafka's clients ignore a prefix such as SASL_SSL://.
		brokers = append(
			brokers,
			c.translateReferences(regexp.MustCompile(`^[\w.%-]+://`).ReplaceAllString(address, "")),
		)
	}
	if len(brokers) == 0 {
		c.reject(property{key: c.alias + ".bootstrap.servers"}, "is not set, but the flow %s needs it", c.flow)
	}
	c.addList(c.side+".brokers", brokers, servers)
}

func (c connection) convertSecurity() {
	protocol := c.find("security.protocol").withDefault("PLAINTEXT")
	switch strings.ToUpper(c.requireLiteral(protocol)) {
	case "PLAINTEXT":
	case "SSL":
		c.convertTLS(protocol)
	case "SASL_SSL":
		c.convertTLS(protocol)
		c.convertSASL(protocol)
	case "SASL_PLAINTEXT":
		c.addSetting("tls.enabled", "false", protocol)
		c.convertSASL(protocol)
	default:
		c.reject(protocol, "must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
}

func (c connection) convertTLS(protocol property) {
	c.addSetting("tls.enabled", "true", protocol)
	algorithm := c.find("ssl.endpoint.identification.algorithm").withDefault("https")
	if c.requireLiteral(algorithm) == "" {
		c.addSetting("tls.verify", "chain", algorithm)
	}
	c.block(c.find("ssl.engine.factory.class"), "Set the tls settings to the certificates that this class loads.")
	c.convertTrustStore()
	c.convertKeyStore()
}

func (c connection) convertTrustStore() {
	location, isPEM := c.findStore("ssl.truststore")
	certificates := c.find("ssl.truststore.certificates")
	switch {
	case certificates.value != "":
		c.addInlinePEM("tls.ca_file", certificates)
		c.file.omit(location, "It conflicts with "+certificates.key+".")
	case isPEM:
		c.addText(c.side+".tls.ca_file", location)
	case location.value != "":
		c.addText(c.side+".tls.truststore_file", location)
		c.addPassword("tls.truststore_password", c.find("ssl.truststore.password"))
	}
}

func (c connection) convertKeyStore() {
	location, isPEM := c.findStore("ssl.keystore")
	key := c.find("ssl.keystore.key")
	if location.value == "" && key.value == "" {
		return
	}
	keyPassword := c.find("ssl.key.password")
	switch {
	case key.value != "":
		c.addInlinePEM("tls.cert_file", c.find("ssl.keystore.certificate.chain"))
		c.addInlinePEM("tls.key_file", key)
		c.file.omit(location, "It conflicts with "+key.key+".")
	case isPEM:
		c.addText(c.side+".tls.cert_file", location)
		c.addText(c.side+".tls.key_file", location)
	default:
		password := c.find("ssl.keystore.password")
		c.addText(c.side+".tls.keystore_file", location)
		c.addPassword("tls.keystore_password", password)
		if keyPassword.value != password.value {
			c.addPassword("tls.key_password", keyPassword)
		}
		return
	}
	c.block(keyPassword, "The relay takes no encrypted PEM key. Decrypt it with openssl pkey, or use a PKCS12 store.")
}

// findStore returns the location of the store whose properties begin with prefix. The relay tells JKS from PKCS12 by
// the content, as Java does.
func (c connection) findStore(prefix string) (location property, isPEM bool) {
	storeType := c.find(prefix + ".type").withDefault("JKS")
	name := strings.ToUpper(c.requireLiteral(storeType))
	if name != "JKS" && name != "PKCS12" && name != "PEM" {
		c.block(storeType, "Convert the store to PKCS12 with keytool -importkeystore.")
	}
	return c.find(prefix + ".location"), name == "PEM"
}

func (c connection) addPassword(key string, password property) {
	if password.value != "" {
		c.addSecret(key, password, "the value of "+password.key)
	}
}

// addInlinePEM adds the setting key for a file with the PEM text in p.
func (c connection) addInlinePEM(key string, p property) {
	if !p.isSet() {
		return // validateSettings reports the missing setting
	}
	description := "the path of a PEM file with the value of " + p.key
	parsed, isReference := c.parseReference(p.value)
	text := normalizePEM(p.value)
	switch {
	case isReference && parsed.provider == directoryProvider:
		c.addSetting(key, path.Join(parsed.path, parsed.key), p)
	case text == "" && !referencePattern.MatchString(p.value):
		c.reject(p, `has no valid PEM block; end each of its lines but the last with \`)
	case text != "" && c.SecretDirectory != "":
		c.addSetting(key, c.storeFile(c.allocateName(c.alias+"."+key, description), text), p)
	default:
		c.addSetting(key, c.referenceVariable(c.allocateName(c.alias+"."+key, description), description), p)
	}
}

// normalizePEM restores the line breaks that a properties file removes. It returns "" if a block is invalid.
func normalizePEM(text string) string {
	var blocks strings.Builder
	for _, groups := range regexp.MustCompile(`-+BEGIN ([A-Z ]+)-+([^-]*)-+END`).FindAllStringSubmatch(text, -1) {
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(groups[2]), ""))
		if err != nil {
			return ""
		}
		blocks.Write(pem.EncodeToMemory(&pem.Block{Type: groups[1], Bytes: decoded}))
	}
	return blocks.String()
}
