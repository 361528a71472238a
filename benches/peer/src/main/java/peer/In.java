package peer;

import java.util.Arrays;

/** Reads what {@link Out} wrote. */
final class In {
  private final byte[] bytes;
  private int at;

  In(byte[] bytes) {
    this.bytes = bytes;
  }

  boolean hasMore() {
    return at < bytes.length;
  }

  long number() {
    long value = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = bytes[at++];
      value |= (long) (next & 0x7f) << shift;
      if (next >= 0) return value;
    }
  }

  int count() {
    return (int) number();
  }

  /** Null if the field is empty. */
  byte[] field() {
    int length = count();
    return length == 0 ? null : Arrays.copyOfRange(bytes, at, at += length);
  }

  byte[] rest() {
    return Arrays.copyOfRange(bytes, at, at = bytes.length);
  }
}
