package peer;

import java.time.Duration;
import java.util.Collection;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;

/**
 * Lets the application start fully while it fetches nothing, until opened. {@code
 * KafkaStreams.pause()} cannot: it also stops restoration, so tasks with stores never get to run.
 */
final class Gate extends DefaultKafkaClientSupplier {
  private volatile boolean open;

  void open() {
    open = true;
  }

  @Override
  public Consumer<byte[], byte[]> getConsumer(Map<String, Object> config) {
    return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer()) {
      private boolean held = true;

      /** Streams pauses each partition on assignment, and resumes it once its task is ready. */
      @Override
      public void resume(Collection<TopicPartition> partitions) {
        if (!held) super.resume(partitions);
      }

      @Override
      public ConsumerRecords<byte[], byte[]> poll(Duration timeout) {
        if (held && open) {
          held = false;
          resume(assignment());
        }
        return super.poll(timeout);
      }
    };
  }
}
