package peer;

import java.time.Duration;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * The second stage, partitioned by match key: holds events and subscriptions, and pairs them. A
 * subscription ends with its first match. A key with one subscriber and one event costs a get and
 * a put for each; only a busier key touches the overflow store, which is ordered by time.
 */
final class Matcher implements Processor<byte[], byte[], byte[], byte[]> {
  static final long WINDOW_MS = Duration.ofHours(1).toMillis();

  private final Out out = new Out();
  private ProcessorContext<byte[], byte[]> context;
  private KeyValueStore<byte[], byte[]> keys;
  private KeyValueStore<byte[], byte[]> overflow;
  private Journal journal;

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    keys = context.getStateStore(Pipeline.KEYS);
    overflow = context.getStateStore(Pipeline.OVERFLOW);
    journal = new Journal(context.getStateStore(Pipeline.JOURNAL));
    context.schedule(
        Journal.INTERVAL,
        PunctuationType.WALL_CLOCK_TIME,
        now -> journal.expire(context.currentStreamTimeMs() - WINDOW_MS, this::expire));
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    byte[] key = record.key();
    In in = new In(record.value());
    KeyState state = KeyState.read(keys.get(key));
    boolean changed =
        switch (in.count()) {
          case Tag.EVENT -> raise(key, state, in.rest());
          case Tag.SUBSCRIBE -> subscribe(key, state, Subscription.read(in));
          case Tag.UNSUBSCRIBE -> unsubscribe(key, state, in.number(), in.number());
          default -> throw new IllegalStateException("an unknown record by key");
        };
    if (changed) keys.put(key, state.encode(out));
  }

  private boolean raise(byte[] key, KeyState state, byte[] event) {
    long time = Event.timeOf(event);
    journal.add(key, time, Event.sourceOf(event));
    long before = state.newestTime();
    if (time <= before) return holdOlder(key, state, event);
    if (state.newest != null) holdOlder(key, state, state.newest);
    state.newest = event;
    if (state.subscriber != null && state.subscriber.since() <= time) {
      match(state.subscriber, event);
      state.subscriber = null;
    }
    if (state.moreSubscribers == 0) return true;
    // Starting after the previous event steps over the tombstones that it left.
    try (var due = range(Tag.SUBSCRIBE, key, before + 1, time)) {
      while (state.moreSubscribers > 0 && due.hasNext()) {
        KeyValue<byte[], byte[]> entry = due.next();
        match(Subscription.read(new In(entry.value)), event);
        // A put of null spares the read that delete makes.
        overflow.put(entry.key, null);
        state.moreSubscribers--;
      }
    }
    return true;
  }

  private boolean holdOlder(byte[] key, KeyState state, byte[] event) {
    overflow.put(place(Tag.EVENT, key, Event.timeOf(event), Event.sourceOf(event)), event);
    boolean isFirst = !state.hasOlder;
    state.hasOlder = true;
    return isFirst;
  }

  private boolean subscribe(byte[] key, KeyState state, Subscription subscription) {
    if (subscription.since() <= state.newestTime()) {
      match(subscription, earliest(key, state, subscription.since()));
      return false;
    }
    if (state.subscriber == null) {
      state.subscriber = subscription;
    } else {
      byte[] place = place(Tag.SUBSCRIBE, key, subscription.since(), subscription.token());
      overflow.put(place, subscription.write(out.clear()).copy());
      state.moreSubscribers++;
    }
    return true;
  }

  private byte[] earliest(byte[] key, KeyState state, long since) {
    if (!state.hasOlder) return state.newest;
    try (var held = range(Tag.EVENT, key, since, state.newestTime())) {
      return held.hasNext() ? held.next().value : state.newest;
    }
  }

  private boolean unsubscribe(byte[] key, KeyState state, long since, long token) {
    if (state.subscriber != null && state.subscriber.token() == token) {
      state.subscriber = null;
      return true;
    }
    if (state.moreSubscribers == 0 || since <= state.newestTime()) return false;
    if (overflow.delete(place(Tag.SUBSCRIBE, key, since, token)) == null) return false;
    state.moreSubscribers--;
    return true;
  }

  private void match(Subscription subscription, byte[] event) {
    out.clear().put(Tag.MATCH).number(subscription.token()).number(subscription.index());
    byte[] value = out.field(event).copy();
    context.forward(new Record<>(subscription.activity(), value, Event.timeOf(event)));
  }

  private KeyValueIterator<byte[], byte[]> range(int tag, byte[] key, long from, long to) {
    return overflow.range(place(tag, key, from, 0), place(tag, key, to, Long.MAX_VALUE));
  }

  private byte[] place(int tag, byte[] key, long time, long unique) {
    return out.clear().put(tag).put(key).ordered(time).ordered(unique).copy();
  }

  private void expire(byte[] key, long time, long source) {
    KeyState state = KeyState.read(keys.get(key));
    if (state.newest == null || Event.sourceOf(state.newest) != source) {
      overflow.put(place(Tag.EVENT, key, time, source), null);
      return;
    }
    state.newest = null;
    state.hasOlder = false;
    keys.put(key, state.encode(out));
  }
}
