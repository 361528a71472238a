package peer;

/** The topics and the application id of a namespace. */
record Names(String namespace) {
  String application() {
    return namespace + ".peer";
  }

  String commands() {
    return namespace + ".commands";
  }

  String events() {
    return namespace + ".events";
  }

  String completions() {
    return namespace + ".completions";
  }

  String byKey() {
    return application() + "-by-key";
  }

  String byActivity() {
    return application() + "-by-activity";
  }
}
