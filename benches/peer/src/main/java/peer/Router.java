package peer;

import static peer.JsonIn.identifier;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.util.Arrays;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;

/** The first stage: reads the JSON once, and sends its binary form to the stages that need it. */
final class Router extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
  private final String commands;
  private final Out out = new Out();

  Router(Names names) {
    commands = names.commands();
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    if (record.value() == null) return;
    RecordMetadata source = context().recordMetadata().orElseThrow();
    try {
      if (source.topic().equals(commands)) command(record, source);
      else event(record, source);
    } catch (IOException refusal) {
      System.err.printf(
          "skipped %s/%d/%d: %s%n",
          source.topic(), source.partition(), source.offset(), refusal.getMessage());
    }
  }

  /**
   * Subscribes without asking the activity first, which saves a hop. The registration still gets
   * there ahead of any match, since a subscription is read only once this transaction commits.
   */
  private void command(Record<byte[], byte[]> record, RecordMetadata source) throws IOException {
    Command command = Command.parse(record.value(), record.timestamp(), out);
    Registration registration = command.registration();
    long token = source.offset() << 16 | source.partition();
    registration.write(out.clear().put(Tag.REGISTER).number(token).number(command.need()));
    send(command.activity(), record, Pipeline.TO_ACTIVITY);
    for (int i = 0; i < registration.keys().length; i++) {
      new Subscription(registration.since(), token, i, command.activity())
          .write(out.clear().put(Tag.SUBSCRIBE));
      send(registration.keys()[i], record, Pipeline.TO_KEY);
    }
  }

  private void event(Record<byte[], byte[]> record, RecordMetadata source) throws IOException {
    byte[] eventClass = null, type = null, matchKey = null, id = null, raisedBy = null, data = null;
    try (JsonParser parser = JsonIn.object(record.value())) {
      for (String name; (name = JsonIn.nextField(parser)) != null; ) {
        switch (name) {
          case "event_class" -> eventClass = identifier(parser);
          case "event_type" -> type = identifier(parser);
          case "match_key" -> matchKey = identifier(parser);
          case "id" -> id = identifier(parser);
          case "raised_by" -> raisedBy = identifier(parser);
          case "data" -> data = JsonIn.raw(parser, record.value(), out);
          default -> parser.skipChildren();
        }
      }
    }
    byte[] named = record.key();
    for (int i = 0; named != null && i < named.length; i++) {
      if (named[i] != '/') continue;
      if (eventClass == null) eventClass = Arrays.copyOf(named, i);
      if (type == null) type = Arrays.copyOfRange(named, i + 1, named.length);
      break;
    }
    byte[] key = JsonIn.key(eventClass, type, matchKey, out);
    new Event(record.timestamp(), source.partition(), source.offset(), id, raisedBy, data)
        .write(out.clear().put(Tag.EVENT));
    send(key, record, Pipeline.TO_KEY);
  }

  private void send(byte[] key, Record<byte[], byte[]> cause, String sink) {
    context().forward(new Record<>(key, out.copy(), cause.timestamp()), sink);
  }
}
