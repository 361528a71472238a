package peer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static peer.JsonOut.utf8;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.UUID;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.streams.processor.api.Record;

/** Renders a completion as eventwait does. */
final class Completions {
  /** Kept free for the record's batch, key and headers, and the fields after the lists. */
  private static final int MARGIN = 16 * 1024;

  private record Match(byte[] key, Event event) {}

  private static final Comparator<Match> BY_TIME = Comparator.comparingLong(m -> m.event.time());

  private final JsonOut json = new JsonOut();
  private final Out seed = new Out();
  private final byte[] namespace;
  private final byte[] source;
  private final Header[] constants;
  private final int room;

  Completions(Names names, int maxMessageBytes) {
    namespace = utf8(names.namespace());
    source = utf8(",\"source\":{\"topic\":\"" + names.events() + "\",\"partition\":");
    room = maxMessageBytes - MARGIN;
    constants =
        new Header[] {
          new RecordHeader("content-type", utf8("application/json")),
          new RecordHeader("ce_specversion", utf8("1.0")),
          new RecordHeader("ce_source", utf8("/eventwait/" + names.namespace())),
          new RecordHeader("ce_type", utf8("eventwait.activity-completed")),
          new RecordHeader("outcome", utf8("satisfied"))
        };
  }

  /** {@code events} has the event of each wait record, or null. */
  Record<byte[], byte[]> render(byte[] activity, Registration from, Event[] events, long now) {
    List<Match> matches = new ArrayList<>();
    List<byte[]> missing = new ArrayList<>();
    for (int i = 0; i < events.length; i++) {
      if (events[i] == null) missing.add(from.keys()[i]);
      else matches.add(new Match(from.keys()[i], events[i]));
    }
    matches.sort(BY_TIME);
    long last = matches.isEmpty() ? from.since() - 1 : matches.get(matches.size() - 1).event.time();
    byte[] completedAt = json.instant(Math.max(last, from.time()));
    seed.clear().field(namespace).field(activity).number(from.time());
    byte[] id = utf8(UUID.nameUUIDFromBytes(seed.copy()).toString());

    // To fit the topic, data goes first and then the ends of the lists.
    for (boolean withData = true; ; withData = false) {
      json.clear().raw("{\"id\":").string(id);
      json.raw(",\"type\":\"activity-completed\",\"activity_id\":").string(activity);
      json.raw(",\"outcome\":\"satisfied\",\"registered_at\":").time(from.time());
      json.raw(",\"completed_at\":").string(completedAt).raw(",\"next_since\":").time(last + 1);
      json.raw(",\"satisfied\":").number(matches.size()).raw(",\"total\":").number(events.length);
      boolean fits = from.context() == null || from.context().length < room;
      if (fits && from.context() != null) json.raw(",\"context\":").raw(from.context());
      fits &= events(matches, withData) & missing(missing);
      if (fits || !withData) {
        json.raw(fits ? "}" : ",\"truncated\":true}");
        break;
      }
    }

    Record<byte[], byte[]> record = new Record<>(activity, json.copy(), now);
    Headers headers = record.headers().add("ce_id", id).add("ce_time", completedAt);
    for (Header header : constants) headers.add(header);
    if (!hasControl(new String(activity, UTF_8))) headers.add("ce_subject", activity);
    return record;
  }

  private boolean events(List<Match> matches, boolean withData) {
    json.raw(",\"events\":[");
    int written = 0;
    for (; written < matches.size() && json.size() < room; written++) {
      Event event = matches.get(written).event;
      open(written, matches.get(written).key).raw(",\"time\":").time(event.time());
      if (event.id() != null) json.raw(",\"id\":").string(event.id());
      if (event.raisedBy() != null) json.raw(",\"raised_by\":").string(event.raisedBy());
      if (event.data() != null && withData) json.raw(",\"data\":").raw(event.data());
      else if (event.data() != null) json.raw(",\"data_omitted\":true");
      json.raw(source).number(event.partition()).raw(",\"offset\":").number(event.offset());
      json.raw("}}");
    }
    json.raw("]");
    return written == matches.size() && (!withData || json.size() < room);
  }

  private boolean missing(List<byte[]> keys) {
    json.raw(",\"missing\":[");
    int written = 0;
    for (; written < keys.size() && json.size() < room; written++) {
      open(written, keys.get(written)).raw("}");
    }
    json.raw("]");
    return written == keys.size();
  }

  private JsonOut open(int index, byte[] key) {
    In in = new In(key);
    json.raw(index == 0 ? "{\"event_class\":" : ",{\"event_class\":").string(in.field());
    return json.raw(",\"event_type\":").string(in.field()).raw(",\"match_key\":").string(in.field());
  }

  private static boolean hasControl(String text) {
    for (int i = 0; i < text.length(); i++) {
      if (Character.isISOControl(text.charAt(i))) return true;
    }
    return false;
  }
}
