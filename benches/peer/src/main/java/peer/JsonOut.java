package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.LocalDate;

/** Writes JSON from values that are already UTF-8, which a generator would decode again. */
final class JsonOut {
  private static final long DAY_MS = 86_400_000;

  private final Out out = new Out();
  private final Out scratch = new Out();
  private long day = -1;
  private byte[] date;

  static byte[] utf8(String text) {
    return text.getBytes(UTF_8);
  }

  JsonOut clear() {
    out.clear();
    return this;
  }

  JsonOut raw(String ascii) {
    return raw(utf8(ascii));
  }

  JsonOut raw(byte[] json) {
    out.put(json);
    return this;
  }

  JsonOut number(long value) {
    return raw(Long.toString(value));
  }

  JsonOut string(byte[] text) {
    out.put('"');
    int plain = 0;
    for (int i = 0; i < text.length; i++) {
      if (text[i] == '"' || text[i] == '\\' || (text[i] & 0xff) < ' ') {
        out.put(text, plain, i).put('\\').put(utf8(String.format("u%04x", text[i])));
        plain = i + 1;
      }
    }
    out.put(text, plain, text.length).put('"');
    return this;
  }

  JsonOut time(long millis) {
    out.put('"').put(instant(millis)).put('"');
    return this;
  }

  /** RFC 3339 with milliseconds. A DateTimeFormatter would cost more than the rest of the JSON. */
  byte[] instant(long millis) {
    if (millis / DAY_MS != day) {
      day = millis / DAY_MS;
      date = utf8(LocalDate.ofEpochDay(day) + "T");
    }
    int ofDay = (int) (millis % DAY_MS);
    scratch.clear().put(date);
    pair(ofDay / 3_600_000).put(':');
    pair(ofDay / 60_000 % 60).put(':');
    pair(ofDay / 1_000 % 60).put('.').put('0' + ofDay / 100 % 10);
    return pair(ofDay % 100).put('Z').copy();
  }

  int size() {
    return out.size();
  }

  byte[] copy() {
    return out.copy();
  }

  private Out pair(int value) {
    return scratch.put('0' + value / 10).put('0' + value % 10);
  }
}
