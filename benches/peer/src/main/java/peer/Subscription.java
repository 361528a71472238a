package peer;

/**
 * One wait record, at its key. The token is the registration's place in the commands topic, which
 * tells an activity's first registration from a repeat.
 */
record Subscription(long since, long token, int index, byte[] activity) {
  Out write(Out out) {
    return out.number(since).number(token).number(index).field(activity);
  }

  static Subscription read(In in) {
    return new Subscription(in.number(), in.number(), in.count(), in.field());
  }
}
