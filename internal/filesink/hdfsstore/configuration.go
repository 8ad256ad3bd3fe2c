package hdfsstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
)

// Hadoop's defaults.
const (
	defaultNameNodePort    = "8020"
	defaultUmask           = "022"
	defaultDataNodeTimeout = time.Minute // dfs.client.socket-timeout
)

// configuration is what the store takes from Hadoop's configuration files and environment variables.
type configuration struct {
	clientOptions hdfs.ClientOptions
	replication   int // 0 is the NameNode's default
	umask         fs.FileMode
}

// loadConfiguration reads the configuration of the cluster that authority names. authority is the host part of
// file.root: a nameservice, the address of a NameNode, or empty for fs.defaultFS.
func loadConfiguration(authority string) (c configuration, err error) {
	properties, err := loadProperties()
	if err != nil {
		return c, fmt.Errorf("read the Hadoop configuration: %w", err)
	}
	properties = expandVariables(properties)
	c.clientOptions = hdfs.ClientOptionsFromConf(properties)
	c.clientOptions.DatanodeReadTimeout = cmp.Or(c.clientOptions.DatanodeReadTimeout, defaultDataNodeTimeout)
	if c.clientOptions.KerberosClient != nil {
		return c, errors.New("hadoop.security.authentication is kerberos, which the relay does not support")
	}
	if c.clientOptions.Addresses, err = resolveNameNodes(properties, authority); err != nil {
		return c, err
	}
	if c.clientOptions.User, err = lookUpUserName(); err != nil {
		return c, err
	}
	replicationText := cmp.Or(properties["dfs.replication"], "0")
	replication, err := strconv.ParseUint(replicationText, 10, 15)
	if err != nil {
		return c, fmt.Errorf("dfs.replication must be a number of replicas, not %q", replicationText)
	}
	umaskText := cmp.Or(properties["fs.permissions.umask-mode"], defaultUmask)
	umask, err := strconv.ParseUint(umaskText, 8, 9)
	if err != nil {
		return c, fmt.Errorf("fs.permissions.umask-mode must be octal, such as %s, not %q", defaultUmask, umaskText)
	}
	c.replication = int(replication)
	c.umask = fs.FileMode(umask)
	return c, nil
}

// loadProperties fails if HADOOP_CONF_DIR has no configuration. The library would fall back to other directories, which
// may describe another cluster.
func loadProperties() (hadoopconf.HadoopConf, error) {
	directory := os.Getenv("HADOOP_CONF_DIR")
	if directory == "" {
		return hadoopconf.LoadFromEnvironment()
	}
	properties, err := hadoopconf.Load(directory)
	if properties == nil && err == nil {
		err = fmt.Errorf("HADOOP_CONF_DIR is %s, which has neither core-site.xml nor hdfs-site.xml", directory)
	}
	return properties, err
}

func (c *configuration) buildCreateOptions() hdfs.CreateOptions {
	return hdfs.CreateOptions{Replication: c.replication, Perm: 0o666 &^ c.umask}
}

// expandVariables replaces ${property}, ${env.NAME} and ${env.NAME:-default} in all values. As in Hadoop, an undefined
// reference stays as it is.
func expandVariables(properties hadoopconf.HadoopConf) hadoopconf.HadoopConf {
	const maxDepth, maxValueBytes = 20, 1 << 16 // references can be cyclic
	reference := regexp.MustCompile(`\$\{[^${} ]+\}`)
	resolveReference := func(text string) string {
		name := text[len("${") : len(text)-len("}")]
		if variable, ok := strings.CutPrefix(name, "env."); ok {
			variable, defaultValue, _ := strings.Cut(variable, ":-")
			return cmp.Or(os.Getenv(variable), defaultValue, text)
		}
		return cmp.Or(properties[name], text)
	}
	expanded := make(hadoopconf.HadoopConf, len(properties))
	for name, value := range properties {
		for depth := 0; depth < maxDepth && len(value) < maxValueBytes && reference.MatchString(value); depth++ {
			value = reference.ReplaceAllStringFunc(value, resolveReference)
		}
		expanded[name] = value
	}
	return expanded
}

// resolveNameNodes returns the addresses of the NameNodes, each with a port.
func resolveNameNodes(properties hadoopconf.HadoopConf, authority string) ([]string, error) {
	if authority == "" {
		var scheme string
		scheme, authority = properties.DefaultFS()
		if scheme != "hdfs" || authority == "" {
			return nil, errors.New("file.root has no host, and fs.defaultFS is not an hdfs:// URL; " +
				"name a NameNode in file.root, or set HADOOP_CONF_DIR to the directory of core-site.xml")
		}
	}
	addresses := properties.NamenodesForNameservice(authority)
	if len(addresses) == 0 {
		if isNameservice(properties, authority) {
			return nil, fmt.Errorf("the nameservice %[1]s has no NameNodes; it must be in dfs.nameservices, "+
				"with a dfs.namenode.rpc-address.%[1]s.ID for each ID in dfs.ha.namenodes.%[1]s", authority)
		}
		addresses = []string{authority}
	}
	for index, address := range addresses {
		parsed, err := url.Parse("hdfs://" + strings.TrimPrefix(address, "hdfs://"))
		if err != nil || parsed.Hostname() == "" {
			return nil, fmt.Errorf("the NameNode address %q is not HOST or HOST:PORT", address)
		}
		addresses[index] = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultNameNodePort))
	}
	return addresses, nil
}

func isNameservice(properties hadoopconf.HadoopConf, name string) bool {
	nameservices := strings.Fields(strings.ReplaceAll(properties["dfs.nameservices"], ",", " "))
	return slices.Contains(nameservices, name) || properties["dfs.ha.namenodes."+name] != ""
}

func lookUpUserName() (string, error) {
	name := os.Getenv("HADOOP_USER_NAME")
	if name != "" {
		return name, nil
	}
	current, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("user id %d has no name; set HADOOP_USER_NAME", os.Getuid())
	}
	return current.Username, nil
}
