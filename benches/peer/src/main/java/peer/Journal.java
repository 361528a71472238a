package peer;

import java.nio.ByteBuffer;
import java.time.Duration;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Lists the held events in order of arrival, so that they can be expired. Entries are gathered in
 * numbered pages behind the record cache, so RocksDB and the changelog see a write for each page
 * and not for each event.
 */
final class Journal {
  /** With {@link #PAGES_PER_STEP}, expiry can go faster than a thread takes events in. */
  static final Duration INTERVAL = Duration.ofMillis(100);

  private static final int PAGES_PER_STEP = 500;

  /** About twenty entries. The open page is copied for each, so larger is not cheaper. */
  private static final int PAGE_BYTES = 640;

  interface Expiry {
    void expire(byte[] key, long time, long source);
  }

  private final KeyValueStore<byte[], byte[]> store;
  private final Out open = new Out();
  private long first;
  private long last;

  Journal(KeyValueStore<byte[], byte[]> store) {
    this.store = store;
    try (var forwards = store.all();
        var backwards = store.reverseAll()) {
      if (!forwards.hasNext()) return;
      first = ByteBuffer.wrap(forwards.next().key).getLong();
      last = ByteBuffer.wrap(backwards.next().key).getLong() + 1;
    }
  }

  void add(byte[] key, long time, long source) {
    store.put(name(last), open.field(key).number(time).number(source).copy());
    if (open.size() >= PAGE_BYTES) turn();
  }

  /** Expires a bounded number of the first pages, while all their events are before the cutoff. */
  void expire(long cutoff, Expiry expiry) {
    for (int i = 0; i < PAGES_PER_STEP; i++) {
      byte[] page = store.get(name(first));
      if (page == null || latest(page) >= cutoff) return;
      for (In in = new In(page); in.hasMore(); ) expiry.expire(in.field(), in.number(), in.number());
      if (first == last) turn();
      store.put(name(first++), null);
    }
  }

  private void turn() {
    last++;
    open.clear();
  }

  private static long latest(byte[] page) {
    long latest = 0;
    for (In in = new In(page); in.hasMore(); in.number()) {
      in.field();
      latest = Math.max(latest, in.number());
    }
    return latest;
  }

  private static byte[] name(long page) {
    return ByteBuffer.allocate(Long.BYTES).putLong(page).array();
  }
}
