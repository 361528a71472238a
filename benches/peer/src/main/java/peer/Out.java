package peer;

import java.util.Arrays;

/** A growing buffer for the binary forms of internal records and stored values. */
final class Out {
  private byte[] bytes = new byte[256];
  private int size;

  Out clear() {
    size = 0;
    return this;
  }

  int size() {
    return size;
  }

  Out put(int value) {
    reserve(1);
    bytes[size++] = (byte) value;
    return this;
  }

  Out put(byte[] value) {
    return put(value, 0, value.length);
  }

  Out put(byte[] value, int from, int to) {
    reserve(to - from);
    System.arraycopy(value, from, bytes, size, to - from);
    size += to - from;
    return this;
  }

  /** Seven bits to a byte, lowest first. */
  Out number(long value) {
    reserve(10);
    for (; (value & ~0x7fL) != 0; value >>>= 7) bytes[size++] = (byte) (value | 0x80);
    bytes[size++] = (byte) value;
    return this;
  }

  /** Big-endian, so that store keys sort by it. */
  Out ordered(long value) {
    for (int shift = 56; shift >= 0; shift -= 8) put((int) (value >>> shift));
    return this;
  }

  /** With its length in front. Null is written as empty. */
  Out field(byte[] value) {
    return value == null ? put(0) : number(value.length).put(value);
  }

  byte[] copy() {
    return Arrays.copyOf(bytes, size);
  }

  private void reserve(int more) {
    if (size + more > bytes.length) bytes = Arrays.copyOf(bytes, 2 * (size + more));
  }
}
