package peer;

/** The first byte of a record on an internal topic, and what follows it. */
final class Tag {
  /** By key: an {@link Event}. */
  static final int EVENT = 0;

  /** By key: a {@link Subscription}. */
  static final int SUBSCRIBE = 1;

  /** By key: the subscription's start and token. */
  static final int UNSUBSCRIBE = 2;

  /** By activity: the token, the need and a {@link Registration}. */
  static final int REGISTER = 3;

  /** By activity: the token, the wait record's index and an {@link Event} as a field. */
  static final int MATCH = 4;

  private Tag() {}
}
