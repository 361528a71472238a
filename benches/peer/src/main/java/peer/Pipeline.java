package peer;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** The topology: {@link Router}, then {@link Matcher} by key, then {@link Collector} by activity. */
final class Pipeline {
  static final String TO_KEY = "to-key";
  static final String TO_ACTIVITY = "to-activity";
  static final String TO_COMPLETIONS = "to-completions";
  static final String BACK_TO_KEY = "back-to-key";

  static final String KEYS = "keys";
  static final String OVERFLOW = "overflow";
  static final String JOURNAL = "journal";
  static final String ACTIVITIES = "activities";

  private Pipeline() {}

  /** Each stage has sinks of its own, since sharing a node would join two stages into one task. */
  static Topology build(Names names, int maxMessageBytes) {
    return new Topology()
        .addSource("input", names.commands(), names.events())
        .addProcessor("route", () -> new Router(names), "input")
        .addSink(TO_KEY, names.byKey(), "route")
        .addSink(TO_ACTIVITY, names.byActivity(), "route")
        .addSource("by-key", names.byKey())
        .addProcessor("match", Matcher::new, "by-key")
        .addStateStore(store(KEYS), "match")
        .addStateStore(store(OVERFLOW), "match")
        // Only this store is cached. Elsewhere a key is seldom written twice between commits, so
        // the cache costs as much as it saves.
        .addStateStore(store(JOURNAL).withCachingEnabled(), "match")
        .addSink("matches", names.byActivity(), "match")
        .addSource("by-activity", names.byActivity())
        .addProcessor(
            "collect", () -> new Collector(new Completions(names, maxMessageBytes)), "by-activity")
        .addStateStore(store(ACTIVITIES), "collect")
        .addSink(TO_COMPLETIONS, names.completions(), "collect")
        .addSink(BACK_TO_KEY, names.byKey(), "collect");
  }

  private static StoreBuilder<KeyValueStore<byte[], byte[]>> store(String name) {
    return Stores.keyValueStoreBuilder(
        Stores.persistentKeyValueStore(name), Serdes.ByteArray(), Serdes.ByteArray());
  }
}
