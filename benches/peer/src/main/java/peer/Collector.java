package peer;

import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * The third stage, partitioned by activity: counts matches and completes, by point lookups alone.
 * A subscription matches at most once, exactly once, so a count is enough.
 */
final class Collector implements Processor<byte[], byte[], byte[], byte[]> {
  /** The most that stays in an activity's own value, of its registration and of its matches. */
  private static final int PAGE_BYTES = 384;

  /** All that is kept of a completed activity. A waiting one's value is longer. */
  private static final byte[] COMPLETED = {0};

  private static final int STATE = 0;
  private static final int REGISTRATION = 1;
  private static final int FIRST_PAGE = 2;

  private final Out out = new Out();
  private final Completions completions;
  private ProcessorContext<byte[], byte[]> context;
  private KeyValueStore<byte[], byte[]> store;

  Collector(Completions completions) {
    this.completions = completions;
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    store = context.getStateStore(Pipeline.ACTIVITIES);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    byte[] id = record.key();
    In in = new In(record.value());
    int tag = in.count();
    long token = in.number();
    byte[] stored = store.get(part(id, STATE));
    if (tag == Tag.REGISTER) {
      int need = in.count();
      if (stored == null) register(id, token, need, in.rest());
      else withdraw(Registration.read(in.rest()), token);
    } else if (stored.length > COMPLETED.length) {
      Activity activity = Activity.read(stored);
      if (activity.token == token) match(id, activity, in.rest());
    }
  }

  private void register(byte[] id, long token, int need, byte[] registration) {
    Activity activity = new Activity();
    activity.token = token;
    activity.remaining = need;
    if (registration.length <= PAGE_BYTES) activity.registration = registration;
    else store.put(part(id, REGISTRATION), registration);
    save(id, activity);
  }

  private void match(byte[] id, Activity activity, byte[] match) {
    if (activity.matches.length > PAGE_BYTES) {
      store.put(part(id, FIRST_PAGE + activity.pages++), activity.matches);
      activity.matches = match;
    } else {
      activity.matches = out.clear().put(activity.matches).put(match).copy();
    }
    activity.remaining--;
    save(id, activity);
  }

  private void save(byte[] id, Activity activity) {
    if (activity.remaining == 0) complete(id, activity);
    store.put(part(id, STATE), activity.remaining == 0 ? COMPLETED : activity.encode(out));
  }

  private void complete(byte[] id, Activity activity) {
    byte[] inline = activity.registration;
    Registration registration =
        Registration.read(inline != null ? inline : store.delete(part(id, REGISTRATION)));
    Event[] events = new Event[registration.keys().length];
    for (int page = 0; page <= activity.pages; page++) {
      boolean isLast = page == activity.pages;
      In in = new In(isLast ? activity.matches : store.delete(part(id, FIRST_PAGE + page)));
      while (in.hasMore()) events[in.count()] = Event.read(in.field());
    }
    long now = context.currentSystemTimeMs();
    context.forward(completions.render(id, registration, events, now), Pipeline.TO_COMPLETIONS);
    for (int i = 0; i < events.length; i++) {
      if (events[i] == null) unsubscribe(registration, i, activity.token);
    }
  }

  /** Takes back the subscriptions that the first stage made for a repeated registration. */
  private void withdraw(Registration repeat, long token) {
    for (int i = 0; i < repeat.keys().length; i++) unsubscribe(repeat, i, token);
  }

  private void unsubscribe(Registration registration, int index, long token) {
    byte[] key = registration.keys()[index];
    out.clear().put(Tag.UNSUBSCRIBE).number(registration.since()).number(token);
    context.forward(new Record<>(key, out.copy(), registration.time()), Pipeline.BACK_TO_KEY);
  }

  private byte[] part(byte[] id, int part) {
    return out.clear().number(part).put(id).copy();
  }
}
