package peer;

/** An event without its key. It travels encoded, and is decoded only for a completion. */
record Event(long time, int partition, long offset, byte[] id, byte[] raisedBy, byte[] data) {
  Out write(Out out) {
    return out.number(time).number(partition).number(offset).field(id).field(raisedBy).field(data);
  }

  static Event read(byte[] encoded) {
    In in = new In(encoded);
    return new Event(in.number(), in.count(), in.number(), in.field(), in.field(), in.field());
  }

  static long timeOf(byte[] encoded) {
    return new In(encoded).number();
  }

  /** The partition and offset as one number, which no other event has. */
  static long sourceOf(byte[] encoded) {
    In in = new In(encoded);
    in.number();
    return in.number() | in.number() << 16;
  }
}
