package franz

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
)

// newSecurityOptions returns options that load the credentials for each connection and
// authentication, so rotated credentials take effect without a new client.
func newSecurityOptions(provider *auth.CredentialProvider) (options []kgo.Opt) {
	if provider.UsesTLS() {
		options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			credentials, err := provider.LoadCredentials()
			if err != nil {
				return nil, err
			}
			host, _, _ := net.SplitHostPort(address) // the dial rejects a malformed address
			dialer := tls.Dialer{
				NetDialer: &net.Dialer{Timeout: 10 * time.Second},
				Config:    credentials.NewBrokerTLSConfig(host),
			}
			connection, err := dialer.DialContext(ctx, network, address)
			if err != nil { // franz-go retries only dial errors
				return nil, &net.OpError{Op: "dial", Net: network, Err: err}
			}
			return connection, nil
		}))
	}
	loadPassword := func(context.Context) (scram.Auth, error) {
		credentials, err := provider.LoadCredentials()
		if err != nil {
			return scram.Auth{}, err
		}
		return scram.Auth{User: credentials.Username, Pass: credentials.Password}, nil
	}
	switch provider.SASL.Mechanism {
	case config.MechanismPlain:
		options = append(options, kgo.SASL(plain.Plain(func(ctx context.Context) (plain.Auth, error) {
			userPassword, err := loadPassword(ctx)
			return plain.Auth{User: userPassword.User, Pass: userPassword.Pass}, err
		})))
	case config.MechanismScram256:
		options = append(options, kgo.SASL(scram.Sha256(loadPassword)))
	case config.MechanismScram512:
		options = append(options, kgo.SASL(scram.Sha512(loadPassword)))
	case config.MechanismOAuth, config.MechanismIAM:
		options = append(options, kgo.SASL(oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := provider.AcquireToken(ctx)
			if err != nil {
				err = tokenError{err}
			}
			return oauth.Auth{Token: token.Value, Extensions: provider.Extensions()}, err
		})))
	}
	return options
}

// tokenError wraps a failure to acquire a token, so that isRetriable does not classify it as fatal.
type tokenError struct{ error }
