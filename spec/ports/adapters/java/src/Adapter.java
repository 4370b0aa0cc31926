import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Base64;
import java.util.Map;
import org.erdtman.jcs.JsonCanonicalizer;

/** Lets {@code writegate conform --level jcs} test java-json-canonicalization. */
final class Adapter {
  private record Question(String body) {}

  private static Map<String, String> answer(byte[] body) {
    try {
      return Map.of("canonical", new String(new JsonCanonicalizer(body).getEncodedUTF8(), UTF_8));
    } catch (IOException | RuntimeException | StackOverflowError error) {
      return Map.of("error", error.toString());
    }
  }

  public static void main(String[] args) {
    var gson = new Gson();
    var out = new PrintStream(System.out, true, UTF_8);
    new BufferedReader(new InputStreamReader(System.in, UTF_8))
        .lines()
        .map(line -> Base64.getDecoder().decode(gson.fromJson(line, Question.class).body()))
        .forEach(body -> out.println(gson.toJson(answer(body))));
  }
}
