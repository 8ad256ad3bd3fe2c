package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ValidationError is one error in the settings.
type ValidationError struct {
	// Key is the invalid setting, or empty if the error concerns no single setting.
	Key string
	// Location is the environment variable, or the file and line, for the user to edit.
	Location string
	// Message continues the sentence that Location begins, and ends with the fix.
	Message string
	// UnresolvedOption is the key of the value that has an unresolvable ${...} reference. It is empty for other errors.
	UnresolvedOption string
}

// ValidationErrors is every error that was found in the settings.
type ValidationErrors []ValidationError

func (e ValidationErrors) Error() string {
	lines := []string{"the settings are not valid:"}
	for _, each := range e {
		lines = append(lines, "  - "+each.Location+" "+each.Message)
	}
	return strings.Join(lines, "\n")
}

// Add appends message as an error in the setting key of c, unless key already has an error.
func (e *ValidationErrors) Add(c *Config, key, message string) {
	if !e.hasKey(key) {
		e.AddError(c, key, errors.New(message))
	}
}

// AddError appends err, or each of the errors joined in it, as an error in the setting key of c. err may be nil.
// Errors that follow an unresolved reference in key are dropped, because the reference is their likely cause.
func (e *ValidationErrors) AddError(c *Config, key string, err error) {
	for _, each := range splitErrors(err) {
		if unresolved, found := errors.AsType[referenceError](each); found {
			*e = append(*e, ValidationError{key, c.formatLocation(key), each.Error(), unresolved.option})
		} else if !e.hasUnresolvedReference(key) {
			message := redactSubstitutions(each.Error(), c.substitutions[key])
			*e = append(*e, ValidationError{Key: key, Location: c.formatLocation(key), Message: message})
		}
	}
}

// splitErrors returns the errors that are joined in err, at any depth. err may be nil or a single error.
func splitErrors(err error) (errs []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			errs = append(errs, splitErrors(each)...)
		}
	} else if err != nil {
		errs = append(errs, err)
	}
	return errs
}

// addAtLocation appends an error that concerns no single setting.
func (e *ValidationErrors) addAtLocation(location, message string) {
	*e = append(*e, ValidationError{Location: location, Message: message})
}

func (e ValidationErrors) hasUnresolvedReference(key string) bool {
	return slices.ContainsFunc(e, func(v ValidationError) bool { return v.Key == key && v.UnresolvedOption != "" })
}

func (e ValidationErrors) hasKey(key string) bool {
	return slices.ContainsFunc(e, func(v ValidationError) bool { return v.Key == key })
}

// FilterForSteps keeps the errors that affect how a record is transformed and routed, for commands that use no cluster.
// Like the other filters, it modifies e in place.
func (e ValidationErrors) FilterForSteps() ValidationErrors {
	return slices.DeleteFunc(e, func(v ValidationError) bool { return !v.affectsSteps() })
}

// FilterForOfflinePreview keeps what FilterForSteps does, and the errors in registry settings.
func (e ValidationErrors) FilterForOfflinePreview() ValidationErrors {
	return slices.DeleteFunc(e, ValidationError.isIrrelevantOffline)
}

// FilterForSource drops the destination errors that FilterForOfflinePreview drops, for commands that only consume.
func (e ValidationErrors) FilterForSource() ValidationErrors {
	return slices.DeleteFunc(e, func(v ValidationError) bool {
		return strings.HasPrefix(v.Key, "destination") && v.isIrrelevantOffline()
	})
}

// FilterForClusters drops the unresolved references in steps, for commands that run none. Unless needsDestination is
// set, it also drops the errors of the destinations.
func (e ValidationErrors) FilterForClusters(needsDestination bool) ValidationErrors {
	return slices.DeleteFunc(e, func(v ValidationError) bool {
		return v.affectsSteps() && v.UnresolvedOption != "" ||
			!needsDestination && strings.HasPrefix(v.Key, "destination")
	})
}

// FilterForDestination drops the errors in how to reach the source, whose secrets may have been lost with it.
func (e ValidationErrors) FilterForDestination() ValidationErrors {
	return slices.DeleteFunc(e, func(v ValidationError) bool {
		key, isSourceKey := strings.CutPrefix(v.Key, "source.")
		section, _, _ := strings.Cut(key, ".")
		return isSourceKey && slices.Contains([]string{"brokers", "tls", "sasl", "registry"}, section)
	})
}

func (v ValidationError) affectsSteps() bool {
	return v.Key == "" || v.Key == stepsKey || v.Key == routesKey || v.Key == topicsKey ||
		strings.HasSuffix(v.Key, ".file.name") || strings.HasSuffix(v.Key, ".file.format")
}

func (v ValidationError) isIrrelevantOffline() bool {
	return !v.affectsSteps() && !strings.Contains(v.Key, registrySuffix+".")
}

// origin is where the user set a setting: either an environment variable, or a line of a file.
type origin struct {
	variable string
	file     string
	line     int
}

func (o origin) String() string {
	if o.variable != "" {
		return o.variable
	}
	return fmt.Sprintf("%s:%d", o.file, o.line)
}

// formatLocation returns the Location of key, from the origin of key or of its nearest ancestor that has one.
func (c *Config) formatLocation(key string) string {
	for ancestor := key; ancestor != ""; ancestor = getParentKey(ancestor) {
		origin, found := c.origins[ancestor]
		switch {
		case found && origin.variable == "":
			return fmt.Sprintf("%s in %s (%s)", key, origin, EnvVariable(key))
		case found:
			return fmt.Sprintf("%s (%s)", origin, key)
		}
	}
	return fmt.Sprintf("%s (%s)", EnvVariable(key), key)
}

// getParentKey returns key without its last segment, or "" for a top-level key.
func getParentKey(key string) string { return key[:max(strings.LastIndex(key, "."), 0)] }
