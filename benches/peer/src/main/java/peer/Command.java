package peer;

import static peer.JsonIn.identifier;
import static peer.JsonIn.nextField;
import static peer.JsonIn.require;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** An inline {@code register} command. */
record Command(byte[] activity, int need, Registration registration) {
  private static final int ALL = -1;

  static Command parse(byte[] json, long time, Out out) throws IOException {
    boolean registers = false;
    byte[] activity = null;
    byte[] context = null;
    int need = ALL;
    long lookback = 0;
    Set<ByteBuffer> distinct = new LinkedHashSet<>();
    try (JsonParser parser = JsonIn.object(json)) {
      for (String name; (name = nextField(parser)) != null; ) {
        switch (name) {
          case "command" -> registers = parser.getText().equals("register");
          case "activity_id" -> activity = identifier(parser);
          case "context" -> context = JsonIn.raw(parser, json, out);
          case "need" -> need = need(parser);
          case "lookback" -> lookback = millis(parser.getText());
          case "events" -> {
            require(parser.isExpectedStartArrayToken(), "events is a list");
            while (parser.nextToken() != JsonToken.END_ARRAY) entry(parser, distinct, out);
          }
          default -> throw new IOException("the field " + name + " is not supported");
        }
      }
    }
    require(registers && JsonIn.given(activity), "not a registration with an activity_id");
    require(need <= distinct.size(), "need can never be met");
    require(lookback <= Matcher.WINDOW_MS, "lookback is longer than events are held");
    byte[][] keys = new byte[distinct.size()][];
    int index = 0;
    for (ByteBuffer key : distinct) keys[index++] = key.array();
    Registration registration = new Registration(time, Math.max(0, time - lookback), context, keys);
    return new Command(activity, need == ALL ? keys.length : need, registration);
  }

  private static void entry(JsonParser parser, Set<ByteBuffer> keys, Out out) throws IOException {
    require(parser.isExpectedStartObjectToken(), "an entry is an object");
    byte[] eventClass = null;
    byte[] type = null;
    List<byte[]> matchKeys = new ArrayList<>(1);
    for (String name; (name = nextField(parser)) != null; ) {
      switch (name) {
        case "event_class" -> eventClass = identifier(parser);
        case "event_type" -> type = identifier(parser);
        case "match_key" -> matchKeys.add(identifier(parser));
        case "match_keys" -> {
          require(parser.isExpectedStartArrayToken(), "match_keys is a list");
          while (parser.nextToken() != JsonToken.END_ARRAY) matchKeys.add(identifier(parser));
        }
        default -> throw new IOException("the field " + name + " is not supported");
      }
    }
    for (byte[] key : matchKeys) keys.add(ByteBuffer.wrap(JsonIn.key(eventClass, type, key, out)));
  }

  private static int need(JsonParser parser) throws IOException {
    if (parser.getText().equals("all")) return ALL;
    if (parser.getText().equals("any")) return 1;
    require(parser.getIntValue() > 0, "need is all, any or a number from 1");
    return parser.getIntValue();
  }

  /** Reads a duration such as {@code 10m} or {@code 1m 30s}. */
  private static long millis(String text) throws IOException {
    long total = 0;
    long amount = 0;
    for (int i = 0; i < text.length(); i++) {
      char next = text.charAt(i);
      if (next >= '0' && next <= '9') {
        amount = amount * 10 + next - '0';
        require(amount <= Integer.MAX_VALUE, "the duration is too long");
      } else if (next != ' ') {
        boolean isMillis = text.startsWith("ms", i);
        total += isMillis ? amount : amount * unit(next);
        if (isMillis) i++;
        amount = 0;
      }
    }
    require(amount == 0, "a duration has units");
    return total;
  }

  private static long unit(char letter) throws IOException {
    return switch (letter) {
      case 's' -> 1_000;
      case 'm' -> 60_000;
      case 'h' -> 3_600_000;
      default -> throw new IOException("a lookback's units are ms, s, m and h");
    };
  }
}
