package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;

/** The kinds of value that commands and events share, read from a streaming parser. */
final class JsonIn {
  private static final JsonFactory FACTORY = new JsonFactory();

  private JsonIn() {}

  static JsonParser object(byte[] json) throws IOException {
    JsonParser parser = FACTORY.createParser(json);
    require(parser.nextToken() == JsonToken.START_OBJECT, "the value is not an object");
    return parser;
  }

  /** Moves to the value of the next field that is not null. Gives its name, or null at the end. */
  static String nextField(JsonParser parser) throws IOException {
    String name = parser.nextFieldName();
    while (name != null && parser.nextToken() == JsonToken.VALUE_NULL) name = parser.nextFieldName();
    return name;
  }

  static byte[] identifier(JsonParser parser) throws IOException {
    JsonToken token = parser.currentToken();
    require(
        token == JsonToken.VALUE_STRING || token == JsonToken.VALUE_NUMBER_INT,
        "an identifier is a string or an integer");
    return parser.getText().getBytes(UTF_8);
  }

  /** The current value's own bytes less white space, so that no tree is built. */
  static byte[] raw(JsonParser parser, byte[] json, Out out) throws IOException {
    int from = (int) parser.currentTokenLocation().getByteOffset();
    parser.skipChildren().finishToken();
    int to = (int) parser.currentLocation().getByteOffset();
    out.clear();
    boolean quoted = false;
    for (int i = from; i < to; i++) {
      byte next = json[i];
      if (next == '"') quoted = !quoted;
      if (quoted || next > ' ') out.put(next);
      if (next == '\\') out.put(json[++i]);
    }
    return out.copy();
  }

  /** The lengths in front keep one key from being a prefix of another, as range scans need. */
  static byte[] key(byte[] eventClass, byte[] type, byte[] matchKey, Out out) throws IOException {
    require(given(eventClass) && given(type) && given(matchKey), "a class, type or key is absent");
    return out.clear().field(eventClass).field(type).field(matchKey).copy();
  }

  static boolean given(byte[] identifier) {
    return identifier != null && identifier.length > 0;
  }

  static void require(boolean condition, String otherwise) throws IOException {
    if (!condition) throw new IOException(otherwise);
  }
}
