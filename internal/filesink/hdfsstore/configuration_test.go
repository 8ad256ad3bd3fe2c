package hdfsstore

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

type properties = map[string]string

// useConfiguration sets HADOOP_CONF_DIR to a federation of two nameservices, with overrides applied.
func useConfiguration(t *testing.T, overrides properties) {
	t.Helper()
	site := properties{
		"fs.defaultFS":                      "hdfs://lake",
		"dfs.nameservices":                  "lake, cold",
		"dfs.ha.namenodes.lake":             "nn1,\n nn2",
		"dfs.namenode.rpc-address.lake.nn1": "a.example:8020",
		"dfs.namenode.rpc-address.lake.nn2": "b.example",
		"dfs.namenode.rpc-address.cold":     "c.example:9000",
	}
	maps.Copy(site, overrides)
	directory := t.TempDir()
	kafkatest.RequireNoError(t, kafkatest.WriteHadoopProperties(filepath.Join(directory, "hdfs-site.xml"), site))
	t.Setenv("HADOOP_CONF_DIR", directory)
	t.Setenv("HADOOP_USER_NAME", "archiver")
}

func TestNameNodesAreResolvedFromTheConfigurationFiles(t *testing.T) {
	t.Setenv("NAMENODE_DOMAIN", "example")
	lake := []string{"a.example:8020", "b.example:8020"}
	for _, test := range []struct {
		name, authority string
		overrides       properties
		expected        []string
	}{
		{"nameservice", "lake", nil, lake},
		{"default file system", "", nil, lake},
		{"nameservice without a standby", "cold", nil, []string{"c.example:9000"}},
		{"address", "other.example:9000", nil, []string{"other.example:9000"}},
		{"host", "other.example", nil, []string{"other.example:8020"}},
		{"IPv6 host", "[::1]", nil, []string{"[::1]:8020"}},
		{"variables", "", properties{
			"fs.defaultFS":                      "hdfs://${cluster}/",
			"cluster":                           "${env.UNSET_CLUSTER:-lake}",
			"dfs.namenode.rpc-address.lake.nn2": "b.${env.NAMENODE_DOMAIN}",
			"cyclic":                            "${cyclic}${cyclic}${cyclic}",
		}, lake},
	} {
		t.Run(test.name, func(t *testing.T) {
			useConfiguration(t, test.overrides)
			loaded, err := loadConfiguration(test.authority)
			if err != nil || !slices.Equal(loaded.clientOptions.Addresses, test.expected) {
				t.Errorf("addresses = %v, %v; expected %v", loaded.clientOptions.Addresses, err, test.expected)
			}
		})
	}
}

func TestClientSettingsAreReadFromTheConfigurationFiles(t *testing.T) {
	useConfiguration(t, properties{
		"dfs.replication": "2", "fs.permissions.umask-mode": "027", "dfs.client.socket-timeout": "9000",
	})
	loaded, err := loadConfiguration("lake")
	kafkatest.RequireNoError(t, err)
	created, client := loaded.buildCreateOptions(), loaded.clientOptions
	if created.Replication != 2 || created.Perm != 0o640 ||
		client.DatanodeReadTimeout != 9*time.Second || client.User != "archiver" {
		t.Errorf("create options = %+v, client options = %+v", created, client)
	}
}

func TestInvalidConfigurationIsReportedWithItsProperty(t *testing.T) {
	for _, test := range []struct{ property, value, expected string }{
		{"hadoop.security.authentication", "KERBEROS", "hadoop.security.authentication"},
		{"fs.defaultFS", "file:///", "fs.defaultFS"},
		{"fs.defaultFS", "hdfs://${undefined}", "${undefined}"},
		{"dfs.nameservices", "cold", "dfs.nameservices"},
		{"dfs.ha.namenodes.lake", "nn3", "dfs.namenode.rpc-address.lake"},
		{"dfs.replication", "three", "dfs.replication"},
		{"fs.permissions.umask-mode", "u=rwx,g=rx,o=", "fs.permissions.umask-mode"},
		{"unescaped", "a & b", "hdfs-site.xml"},
	} {
		useConfiguration(t, properties{test.property: test.value})
		if _, err := loadConfiguration(""); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%s=%s: error = %v, expected one that names %s", test.property, test.value, err, test.expected)
		}
	}
}

func TestConfigurationDirectoryWithoutFilesIsAnError(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", t.TempDir())
	if _, err := loadConfiguration("lake"); err == nil || !strings.Contains(err.Error(), "HADOOP_CONF_DIR") {
		t.Errorf("error = %v, expected one that names HADOOP_CONF_DIR", err)
	}
}
