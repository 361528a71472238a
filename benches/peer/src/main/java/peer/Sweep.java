package peer;

import java.time.Duration;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Expires a store's events by walking it a slice at a time, and only while it may have one that is
 * too old. An index by time would instead cost a second write for every event.
 */
final class Sweep {
  /** With {@link #SLICE}, 100,000 entries a second, in steps that hold a thread for a few ms. */
  static final Duration INTERVAL = Duration.ofMillis(100);

  static final long NOTHING = Long.MAX_VALUE;
  private static final int SLICE = 10_000;

  interface Expiry {
    /** Drops the entry's event if it is before the cutoff. Gives the time of the one left. */
    long apply(byte[] key, byte[] value, long cutoff);
  }

  private final KeyValueStore<byte[], byte[]> store;
  private final Expiry expiry;
  private long oldest;
  private byte[] cursor;

  Sweep(KeyValueStore<byte[], byte[]> store, Expiry expiry) {
    this.store = store;
    this.expiry = expiry;
    try (var restored = store.all()) {
      oldest = restored.hasNext() ? 0 : NOTHING;
    }
  }

  void note(long time) {
    oldest = Math.min(oldest, time);
  }

  void advance(long cutoff) {
    if (cursor == null) {
      // The slack lets each walk find enough to be worth making.
      if (oldest >= cutoff - Matcher.WINDOW_MS / 4) return;
      oldest = NOTHING;
    }
    try (var entries = store.range(cursor, null)) {
      for (int i = 0; i < SLICE && entries.hasNext(); i++) {
        KeyValue<byte[], byte[]> entry = entries.next();
        note(expiry.apply(entry.key, entry.value, cutoff));
      }
      cursor = entries.hasNext() ? entries.next().key : null;
    }
  }
}
