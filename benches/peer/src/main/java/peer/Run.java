package peer;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.Config;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;

/** One life of the application, in a namespace that it has not been in before. */
final class Run {
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private final Gate gate = new Gate();
  private final KafkaStreams streams;

  /** Returns once every thread has its tasks, with their stores open, and nothing is consumed. */
  Run(Names names, Tuning tuning) throws Exception {
    Topology topology;
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", tuning.brokers()))) {
      // Streams makes no repartition topic that two stages write to.
      admin
          .createTopics(List.of(topic(names.byKey(), tuning), topic(names.byActivity(), tuning)))
          .all()
          .get();
      topology = Pipeline.build(names, maxMessageBytes(admin, names.completions()));
    }
    streams = new KafkaStreams(topology, tuning.properties(names), gate);
    streams.setUncaughtExceptionHandler(
        cause -> {
          throw Main.fail(cause);
        });
    streams.start();
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    while (!isReady()) {
      if (System.nanoTime() > deadline) throw new TimeoutException("still " + streams.state());
      Thread.sleep(20);
    }
  }

  void go() {
    gate.open();
  }

  void stop() throws TimeoutException {
    if (!streams.close(PATIENCE)) throw new TimeoutException("it did not close");
    streams.cleanUp();
  }

  private boolean isReady() {
    return streams.state() == KafkaStreams.State.RUNNING
        && streams.metadataForLocalThreads().stream().noneMatch(t -> t.activeTasks().isEmpty());
  }

  private static NewTopic topic(String name, Tuning tuning) {
    return new NewTopic(name, tuning.internalPartitions(), (short) 1)
        .configs(Map.of("max.message.bytes", String.valueOf(Tuning.MAX_INTERNAL_BYTES)));
  }

  private static int maxMessageBytes(Admin admin, String name) throws Exception {
    ConfigResource topic = new ConfigResource(ConfigResource.Type.TOPIC, name);
    Config config = admin.describeConfigs(List.of(topic)).all().get().get(topic);
    int limit = Integer.parseInt(config.get("max.message.bytes").value());
    return Math.min(limit, Tuning.MAX_INTERNAL_BYTES);
  }
}
