package peer;

/**
 * What one point lookup tells about a match key: its newest event and one subscriber, and whether
 * the overflow store has more of either. Every waiting subscriber starts after the newest event,
 * or it would have been matched.
 */
final class KeyState {
  byte[] newest;
  boolean hasOlder;
  Subscription subscriber;
  int moreSubscribers;

  static KeyState read(byte[] stored) {
    KeyState state = new KeyState();
    if (stored == null) return state;
    In in = new In(stored);
    state.newest = in.field();
    state.hasOlder = in.count() != 0;
    state.moreSubscribers = in.count();
    if (in.hasMore()) state.subscriber = Subscription.read(in);
    return state;
  }

  /** Null, which deletes the key, if there is nothing to keep. */
  byte[] encode(Out out) {
    if (newest == null && subscriber == null && moreSubscribers == 0) return null;
    out.clear().field(newest).put(hasOlder ? 1 : 0).number(moreSubscribers);
    if (subscriber != null) subscriber.write(out);
    return out.copy();
  }

  long newestTime() {
    return newest == null ? -1 : Event.timeOf(newest);
  }
}
