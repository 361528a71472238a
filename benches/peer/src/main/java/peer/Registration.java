package peer;

/** What a completion needs from its command. Each key is a class, a type and a match key. */
record Registration(long time, long since, byte[] context, byte[][] keys) {
  Out write(Out out) {
    out.number(time).number(since).field(context).number(keys.length);
    for (byte[] key : keys) out.field(key);
    return out;
  }

  static Registration read(byte[] encoded) {
    In in = new In(encoded);
    long time = in.number();
    long since = in.number();
    byte[] context = in.field();
    byte[][] keys = new byte[in.count()][];
    for (int i = 0; i < keys.length; i++) keys[i] = in.field();
    return new Registration(time, since, context, keys);
  }
}
