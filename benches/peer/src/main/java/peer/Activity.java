package peer;

/**
 * The stored state of a waiting activity. A small one is whole in this value. A large registration
 * and full pages of matches lie under keys of their own, so a match never rewrites much.
 */
final class Activity {
  long token;
  int remaining;
  int pages;

  /** Null if it is stored apart. */
  byte[] registration;

  /** The matches since the last full page: each an index, and an event as a field. */
  byte[] matches = {};

  static Activity read(byte[] stored) {
    In in = new In(stored);
    Activity activity = new Activity();
    activity.token = in.number();
    activity.remaining = in.count();
    activity.pages = in.count();
    activity.registration = in.field();
    activity.matches = in.rest();
    return activity;
  }

  byte[] encode(Out out) {
    out.clear().number(token).number(remaining).number(pages);
    return out.field(registration).put(matches).copy();
  }
}
