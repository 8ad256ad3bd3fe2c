// Package auth provides the TLS certificates, passwords and tokens for one Kafka cluster or Schema Registry.
// It reloads files when they change, and refreshes tokens before they expire.
package auth

import (
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// ReloadInterval is the minimum time between two reads of the credential files.
const ReloadInterval = time.Second

// CredentialProvider holds one connection's settings and its current credentials. It is safe for concurrent use.
type CredentialProvider struct {
	config.Connection
	log *zap.Logger

	filesMutex  sync.Mutex
	current     *Credentials
	stores      storeCache
	loadTime    time.Time
	loggedError string // the last file error, so that each is logged once

	tokenMutex sync.Mutex
	token      tokenState
}

// NewCredentialProvider returns a provider that reads its files at the first LoadCredentials.
func NewCredentialProvider(connection config.Connection, log *zap.Logger) *CredentialProvider {
	return &CredentialProvider{Connection: connection, log: log}
}

// ValidateFiles returns all errors in connection's credential files.
func ValidateFiles(connection config.Connection) []FileError {
	_, fileErrors := readCredentials(connection, new(storeCache))
	return fileErrors
}

// LoadCredentials returns the last valid credentials, and fails only if there have been none. The files can be
// inconsistent for a while, because a rotation does not replace a certificate and its key atomically.
func (p *CredentialProvider) LoadCredentials() (*Credentials, error) {
	p.filesMutex.Lock()
	defer p.filesMutex.Unlock()
	if p.current != nil && time.Since(p.loadTime) < ReloadInterval {
		return p.current, nil
	}
	p.loadTime = time.Now()
	loaded, fileErrors := readCredentials(p.Connection, &p.stores)
	if len(fileErrors) == 0 {
		if p.current != nil && loaded.Secrets != p.current.Secrets {
			p.log.Info(logevent.CredentialsReloaded)
		}
		p.current = loaded
		p.loggedError = ""
		return p.current, nil
	}
	message := p.EnvVariable(fileErrors[0].Key) + " " + fileErrors[0].Message
	if p.current == nil {
		return nil, errors.New(message)
	}
	if message != p.loggedError {
		p.loggedError = message
		p.log.Warn("keeping the last valid credentials", zap.String("reason", message))
	}
	return p.current, nil
}
