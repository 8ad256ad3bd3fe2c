package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

const registrySuffix = ".registry"

// Registry holds the settings of a Schema Registry. It reuses a cluster's credential fields: MechanismPlain means HTTP
// basic authentication, and MechanismOAuth a bearer token.
type Registry struct {
	Connection
	URLs []string
}

// Framing selects which keys or values that begin with a zero byte are treated as having a schema id.
type Framing string

// The values of source.registry.keys and source.registry.values.
const (
	FramedAuto      Framing = "auto"
	FramedBySubject Framing = "subject"
	FramedAlways    Framing = "always"
	FramedNever     Framing = "never"
)

func bindFraming(field *Framing) binding {
	return bindEnum(field, FramedAuto, FramedBySubject, FramedAlways, FramedNever)
}

// ContractPolicy selects whether a schema's metadata and rule set are registered at the destination.
type ContractPolicy string

// The values of source.registry.contracts.
const (
	CopyContracts ContractPolicy = "copy"
	DropContracts ContractPolicy = "drop"
)

func newRegistry(cluster Side) Registry {
	return Registry{Connection: newConnection(cluster + registrySuffix)}
}

// IsConfigured reports whether the registry has a URL.
func (r Registry) IsConfigured() bool { return len(r.URLs) > 0 }

// Address returns the URLs in a canonical form, which is equal for two clusters that share a registry.
func (r Registry) Address() string {
	return strings.ReplaceAll(strings.Join(slices.Sorted(slices.Values(r.URLs)), ",")+",", "/,", ",")
}

// Registries returns the configured registries of the source and the destinations.
func (c *Config) Registries() []Registry {
	registries := []Registry{c.Source.Registry}
	for _, d := range c.AllDestinations() {
		registries = append(registries, d.Registry)
	}
	return slices.DeleteFunc(registries, func(r Registry) bool { return !r.IsConfigured() })
}

// settings returns the registry's settings. Only source.registry.url has help, so that the docs list each key once.
func (r *Registry) settings() []setting {
	settings := r.prefixKeys(newRestartSetting("url", bindList(&r.URLs, validateRegistryURL), ""))
	if r.Side == SideSource+registrySuffix {
		settings[0].help = "URLs of the [Schema Registry](schemas.md#settings), which also has keys for TLS and " +
			"authentication. The same keys exist under `destination.registry`."
	}
	return append(settings, slices.DeleteFunc(r.securitySettings(), func(s setting) bool {
		return s.key == r.SettingKey("mechanism") || strings.HasPrefix(s.key, r.SettingKey("aws."))
	})...)
}

// validateRegistryURL omits text from its error, because the URL may contain a secret.
func validateRegistryURL(text string) error {
	if !isHTTPURLWithoutCredentials(text) || strings.ContainsAny(text, "?#") {
		return errors.New("must list URLs such as https://registry.example:8081, without credentials or a query")
	}
	return nil
}

// validateRegistries also rejects a destination group with different registries, because a record would need a
// different schema id for each of its destinations.
func (l *loader) validateRegistries() {
	l.validateRegistry(&l.Source.Registry)
	for _, d := range l.AllDestinations() {
		l.validateRegistry(&d.Registry)
		group := l.FindDestinationGroup(d.Name)
		if group == nil {
			continue
		}
		first := l.FindDestination(group.GroupDestinations()[0])
		if first != nil && first.Registry.Address() != d.Registry.Address() {
			l.rejectSetting(string(d.Side), "has a different registry from %s; "+
				"the destinations of group %s must all have the same registry, or none", first.Name, group.Name)
		}
	}
	for _, key := range []string{"source.registry.keys", "source.registry.values", "source.registry.contracts"} {
		if l.IsSet(key) && !l.Source.Registry.IsConfigured() {
			l.rejectSetting(key, "has no effect without RELAY_SOURCE_REGISTRY_URL")
		}
	}
}

// validateRegistry also infers the mechanism of r from the credentials that are set.
func (l *loader) validateRegistry(r *Registry) {
	setKeys := l.listSetKeys(r.settings())
	if l.errs.hasKey(r.SettingKey("url")) || len(setKeys) == 0 {
		return
	}
	if !r.IsConfigured() {
		l.rejectSetting(setKeys[0], "has no effect without %s", r.EnvVariable("url"))
		return
	}
	hasKeyPrefix := func(prefix string) bool {
		prefix = r.SettingKey(prefix)
		return slices.ContainsFunc(setKeys, func(key string) bool { return strings.HasPrefix(key, prefix) })
	}
	usesBasicAuth := hasKeyPrefix("username") || hasKeyPrefix("password")
	switch {
	case usesBasicAuth && hasKeyPrefix("oidc."):
		l.rejectSetting(r.SettingKey("oidc.token_url"),
			"cannot be combined with username and password; keep one authentication method")
		return
	case usesBasicAuth:
		r.SASL.Mechanism = MechanismPlain
	case hasKeyPrefix("oidc."):
		r.SASL.Mechanism = MechanismOAuth
	}
	l.validateRegistryTLS(r)
}

// validateRegistryTLS also enables TLS for r if all of its URLs are https.
func (l *loader) validateRegistryTLS(r *Registry) {
	allHTTPS := true
	allLoopback := true
	for _, text := range r.URLs {
		parsed, _ := url.Parse(text) // validateRegistryURL accepted it
		allHTTPS = allHTTPS && parsed.Scheme == "https"
		allLoopback = allLoopback && isLoopback(parsed.Hostname())
	}
	isExplicit := r.TLS.Enabled != nil
	switch {
	case r.UsesTLS() && !allHTTPS, isExplicit && !r.UsesTLS() && allHTTPS:
		l.rejectSetting(r.SettingKey("url"), "conflicts with the registry's tls settings; "+
			"begin each URL with https:// for TLS, or with http:// for plaintext")
	case !isExplicit && !allHTTPS && !allLoopback && r.SASL.Mechanism != "":
		l.rejectSetting(r.SettingKey("url"), "begins with http://, so the credentials would be sent unencrypted; "+
			"use https://, or set %s=false to allow that", r.EnvVariable("tls.enabled"))
	default:
		resolved := r.Connection
		resolved.TLS.Enabled = &allHTTPS
		r.TLS.impliedByURL = allHTTPS
		l.validateSecurity(resolved)
	}
}
