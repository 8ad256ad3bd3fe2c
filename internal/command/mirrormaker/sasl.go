package mirrormaker

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// login holds the sasl.jaas.config of a connection. Its options are removed as they are carried over.
type login struct {
	origin  property
	options map[string]string
}

// takeOption removes the options names, and returns the first that is set.
func (l login) takeOption(names ...string) (option property) {
	for _, name := range slices.Backward(names) {
		if value, found := l.options[name]; found {
			option = property{l.origin.key, value}
			delete(l.options, name)
		}
	}
	return option
}

func (c connection) convertSASL(protocol property) {
	mechanism := c.find("sasl.mechanism").withDefault("GSSAPI")
	name := strings.ToUpper(c.requireLiteral(mechanism))
	if !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"}, name) {
		c.block(property{cmp.Or(mechanism.key, protocol.key), name}, "The relay supports PLAIN, SCRAM, OAUTHBEARER, "+
			"AWS_MSK_IAM and mutual TLS. It has no Kerberos (GSSAPI), which is the default of sasl.mechanism.")
		return
	}
	if c.convertCallbackHandlers() {
		name = "AWS_MSK_IAM"
	}
	c.addSetting("sasl.mechanism", name, mechanism)
	login := c.findLogin()
	switch name {
	case "AWS_MSK_IAM":
		c.convertIAM(login)
	case "OAUTHBEARER":
		c.convertOIDC(login, mechanism)
	default:
		c.addCredential("sasl.username", login.takeOption("username"), login, "user name")
		c.addSecret("sasl.password", login.takeOption("password"), c.describeOption(login, "password"))
		token := login.takeOption("tokenauth")
		if strings.EqualFold(token.value, "true") {
			c.block(token, "The relay does not support delegation tokens. Use the credentials of a SCRAM user.")
		}
	}
	if len(login.options) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(login.options)), ", ")
		c.file.omit(login.origin, "The rest is carried over, but not these options: "+names+".")
	}
}

// convertCallbackHandlers blocks the relay if a class supplies credentials in a way that import does not know.
func (c connection) convertCallbackHandlers() (usesIAM bool) {
	c.block(c.find("sasl.login.class"), "Set the sasl settings to the credentials that this class supplies.")
	for _, name := range []string{"sasl.login.callback.handler.class", "sasl.client.callback.handler.class"} {
		handler := c.find(name)
		switch {
		case strings.HasPrefix(handler.value, "software.amazon.msk.auth.iam."):
			usesIAM = true
		case strings.HasPrefix(handler.value, "org.apache.kafka.common.security."):
		case handler.value == "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler":
		default:
			c.block(handler, "Set the sasl settings to the credentials that this class supplies.")
		}
	}
	return usesIAM
}

// findLogin returns no options if they come from a config provider, or from the JVM's own JAAS file.
func (c connection) findLogin() login {
	jaas := c.find("sasl.jaas.config")
	if jaas.value == "" || referencePattern.FindString(jaas.value) == jaas.value {
		return login{origin: jaas}
	}
	options, err := parseJAAS(jaas.value)
	if err != nil {
		c.reject(jaas, "%v", err)
	}
	return login{jaas, options}
}

func (c connection) describeOption(l login, label string) string {
	if l.origin.isSet() {
		return fmt.Sprintf("the %s in %s", label, l.origin.key)
	}
	return fmt.Sprintf("the %s for %s, in the JVM's JAAS file", label, c.alias)
}

// addCredential adds a required value that is no secret. If the file does not have it, a variable takes its place.
func (c connection) addCredential(key string, value property, l login, label string) {
	if value.value == "" {
		c.addSecret(key, value, c.describeOption(l, label))
		return
	}
	c.addText(c.side+"."+key, value)
}

// convertOIDC takes the options of Kafka's login callback handler, and those of Strimzi's.
func (c connection) convertOIDC(l login, mechanism property) {
	findEither := func(name string, optionNames ...string) property {
		return cmp.Or(c.find("sasl.oauthbearer."+name), l.takeOption(optionNames...))
	}
	tokenURL := findEither("token.endpoint.url", "oauth.token.endpoint.uri")
	switch {
	case tokenURL.value == "", strings.HasPrefix(tokenURL.value, "file:"):
		c.block(mechanism, "The relay gets tokens only with the client credentials grant. Set the sasl.oidc settings.")
		fallthrough
	case strings.ContainsAny(tokenURL.value, "?@"): // it may contain a secret
		c.addSecret("sasl.oidc.token_url", property{key: tokenURL.key}, "the token endpoint's URL for "+c.alias)
	default:
		c.addText(c.side+".sasl.oidc.token_url", tokenURL)
	}
	clientID := findEither("client.credentials.client.id", "clientId", "oauth.client.id")
	c.addCredential("sasl.oidc.client_id", clientID, l, "client id")
	secret := findEither("client.credentials.client.secret", "clientSecret", "oauth.client.secret")
	c.addSecret("sasl.oidc.client_secret", secret,
		c.describeOption(login{origin: cmp.Or(secret, l.origin)}, "client secret"))
	c.addText(c.side+".sasl.oidc.scopes", findEither("scope", "scope", "oauth.scope"))
	c.addText(c.side+".sasl.oidc.audience", l.takeOption("oauth.audience"))
	var extensions []string
	for _, option := range slices.Sorted(maps.Keys(l.options)) {
		if name, found := strings.CutPrefix(option, "extension_"); found {
			extensions = append(extensions, name+"="+c.translateReferences(l.takeOption(option).value))
		}
	}
	c.addList(c.side+".sasl.oidc.extensions", extensions, l.origin)
}

// convertIAM takes the region from a broker's host name, as AWS's Java library does.
func (c connection) convertIAM(l login) {
	servers := c.find("bootstrap.servers")
	region := regexp.MustCompile(`\.([a-z]{2}(?:-[a-z]+)+-\d+)\.amazonaws\.com`).FindStringSubmatch(servers.value)
	if region != nil {
		c.addSetting("sasl.aws.region", region[1], servers)
	} else {
		c.addSecret("sasl.aws.region", property{}, "the AWS region of "+c.alias)
	}
	c.addText(c.side+".sasl.aws.role_arn", l.takeOption("awsRoleArn"))
}
