import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.LeaseManager;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

Path directory;
long leaseSoftLimitMillis;

/**
 * Runs the two NameNodes of hdfs-site.xml and one DataNode. The arguments are directory and leaseSoftLimitMillis.
 * Prints "ready" when the cluster is writable. Fails over whenever the file "failover" appears in directory, and
 * then deletes the file.
 */
void main(String[] arguments) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((_, error) -> {
        error.printStackTrace();
        Runtime.getRuntime().halt(1); // Hadoop's threads are not daemons
    });
    DefaultMetricsSystem.setMiniClusterMode(true);
    directory = Path.of(arguments[0]);
    leaseSoftLimitMillis = Long.parseLong(arguments[1]);
    if (Files.notExists(directory.resolve("nn0"))) {
        formatNameNodes();
    }
    NameNode[] nameNodes = {startNameNode(0), startNameNode(1)};
    int activeIndex = 0;
    activateNameNode(nameNodes[activeIndex]);
    DataNode dataNode = DataNode.createDataNode(new String[0], new HdfsConfiguration());
    waitUntil(() -> dataNode.isDatanodeFullyStarted() && Stream.of(nameNodes).allMatch(this::isWritable));
    IO.println("ready");

    Path request = directory.resolve("failover");
    while (true) {
        waitUntil(() -> Files.exists(request));
        nameNodes[activeIndex].stop();
        activateNameNode(nameNodes[1 - activeIndex]);
        nameNodes[activeIndex] = startNameNode(activeIndex);
        activeIndex = 1 - activeIndex;
        waitUntil(() -> Stream.of(nameNodes).allMatch(this::isWritable));
        Files.delete(request);
    }
}

void waitUntil(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) {
        Thread.sleep(50);
    }
}

HdfsConfiguration configureNameNode(int index) {
    var configuration = new HdfsConfiguration();
    configuration.set("dfs.ha.namenode.id", "nn" + index);
    configuration.set("dfs.namenode.name.dir", directory.resolve("nn" + index).toUri().toString());
    return configuration;
}

/** Formats the first NameNode and the shared edit log, and copies the image to the second NameNode. */
void formatNameNodes() throws Exception {
    var configuration = configureNameNode(0);
    NameNode.format(configuration);
    Path first = directory.resolve("nn0");
    try (var paths = Files.walk(first)) {
        for (Path path : paths.toList()) {
            Files.copy(path, directory.resolve("nn1").resolve(first.relativize(path)));
        }
    }
}

NameNode startNameNode(int index) throws Exception {
    var configuration = configureNameNode(index);
    NameNode nameNode = NameNode.createNameNode(new String[0], configuration);
    // Hadoop has no setting for the soft limit of a lease.
    var leaseManager = nameNode.getNamesystem().getClass().getDeclaredField("leaseManager");
    leaseManager.setAccessible(true);
    ((LeaseManager) leaseManager.get(nameNode.getNamesystem()))
        .setLeasePeriod(leaseSoftLimitMillis, Duration.ofMinutes(20).toMillis());
    return nameNode;
}

void activateNameNode(NameNode nameNode) throws Exception {
    nameNode.getRpcServer().transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
}

boolean isWritable(NameNode nameNode) {
    return !nameNode.isInSafeMode() && nameNode.getNamesystem().getNumLiveDataNodes() > 0;
}
