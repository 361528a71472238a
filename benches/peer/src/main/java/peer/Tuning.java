package peer;

import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;

/** The settings of Streams and its clients. */
record Tuning(String brokers, String stateDir, int commitIntervalMs, int threads, Goal goal) {
  enum Goal {
    THROUGHPUT,
    LATENCY
  }

  /** Room on the internal topics for the registration of a wide fan-in. */
  static final int MAX_INTERNAL_BYTES = 32 << 20;

  /** One for each thread: any more means smaller batches, more stores and more commit markers. */
  int internalPartitions() {
    return threads;
  }

  Properties properties(Names names) {
    Properties p = new Properties();
    p.put("application.id", names.application());
    p.put("bootstrap.servers", brokers);
    p.put("state.dir", stateDir);
    p.put("processing.guarantee", "exactly_once_v2");
    p.put("commit.interval.ms", commitIntervalMs);
    p.put("num.stream.threads", threads);
    p.put("default.key.serde", Serdes.ByteArraySerde.class);
    p.put("default.value.serde", Serdes.ByteArraySerde.class);
    p.put("rocksdb.config.setter", RocksTuning.class);
    // Only the journal's open pages gain from the cache.
    p.put("statestore.cache.max.bytes", 1L << 20);
    p.put("topic.max.message.bytes", String.valueOf(MAX_INTERNAL_BYTES));
    p.put("producer.max.request.size", MAX_INTERNAL_BYTES);
    // Matching gives the same result in any order, so no task waits for its other input.
    p.put("max.task.idle.ms", -1L);
    // One event on a hot key is fanned out within a single transaction.
    p.put("producer.transaction.timeout.ms", 60_000 + commitIntervalMs);
    // Nothing is visible before the commit, which flushes, so sending early only adds requests.
    p.put("producer.linger.ms", 1_000);
    // With the broker on the same cores, both ends would pay for compression and no wire gains.
    p.put("producer.compression.type", "none");
    // A transaction that starts while the last one's markers are being written is told to retry.
    p.put("producer.retry.backoff.ms", 2);
    // Nobody collects the clients' telemetry.
    for (String client : new String[] {"", "consumer.", "producer.", "admin."}) {
      p.put(client + "enable.metrics.push", false);
    }
    // Threads that join late learn of the rebalance by a heartbeat, so this shortens start-up.
    p.put("consumer.heartbeat.interval.ms", 500);
    if (goal == Goal.THROUGHPUT) forThroughput(p);
    else forLatency(p);
    return p;
  }

  private static void forThroughput(Properties p) {
    // Large polls spread the loop's own cost, and the buffer is deep enough that no partition is
    // paused for being ahead.
    p.put("consumer.max.poll.records", 10_000);
    p.put("buffered.records.per.partition", 50_000);
    // The internal topics have few partitions, so each must deliver much in one fetch.
    p.put("consumer.max.partition.fetch.bytes", 4 << 20);
    p.put("consumer.receive.buffer.bytes", 1 << 20);
    // A commit waits for the poll, and a partition left out of a fetch waits for that to return.
    p.put("poll.ms", 10L);
    p.put("consumer.fetch.max.wait.ms", 20);
    // Few, large produce requests, with room to go on working while the broker writes.
    p.put("producer.batch.size", 256 << 10);
    p.put("producer.buffer.memory", 64L << 20);
    p.put("producer.send.buffer.bytes", 1 << 20);
  }

  private static void forLatency(Properties p) {
    // A commit that is due waits for the poll to return.
    p.put("poll.ms", 1L);
    // A fetch returns at the first byte. This bounds the wait of a partition left out of it.
    p.put("consumer.fetch.max.wait.ms", 10);
    // Enough that what one commit releases is taken in one poll, and sent on in one batch.
    p.put("consumer.max.poll.records", 2_000);
    p.put("buffered.records.per.partition", 10_000);
    p.put("producer.batch.size", 64 << 10);
  }
}
