package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Locale;

/**
 * Obeys lines on standard input, so that one warm JVM serves many runs: {@code start NAMESPACE}
 * (answered by {@code running}), {@code go} ({@code going}) and {@code stop} ({@code stopped}).
 */
public final class Main {
  private static final String USAGE =
      "usage: peer.Main BROKERS STATE_DIR COMMIT_INTERVAL_MS THREADS throughput|latency";

  private Main() {}

  public static void main(String[] args) {
    Thread.setDefaultUncaughtExceptionHandler((thread, cause) -> fail(cause));
    try {
      if (args.length != 5) throw new IllegalArgumentException(USAGE);
      Tuning.Goal goal = Tuning.Goal.valueOf(args[4].toUpperCase(Locale.ROOT));
      obey(new Tuning(args[0], args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]), goal));
    } catch (Exception cause) {
      throw fail(cause);
    }
  }

  private static void obey(Tuning tuning) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    Run run = null;
    for (String line; (line = input.readLine()) != null; ) {
      if (run == null && line.startsWith("start ")) {
        run = new Run(new Names(line.substring("start ".length())), tuning);
        System.out.println("running");
      } else if (run != null && line.equals("go")) {
        run.go();
        System.out.println("going");
      } else if (run != null && line.equals("stop")) {
        run.stop();
        run = null;
        System.out.println("stopped");
      } else {
        throw new IllegalArgumentException("cannot \"" + line + "\" now");
      }
    }
    if (run != null) run.stop();
  }

  /** Never returns. It halts, since an orderly exit could wait for the thread that failed. */
  static Error fail(Throwable cause) {
    cause.printStackTrace();
    while (cause.getCause() != null) cause = cause.getCause();
    System.out.println("failed: " + cause.toString().replace('\n', ' '));
    Runtime.getRuntime().halt(1);
    return new AssertionError();
  }
}
