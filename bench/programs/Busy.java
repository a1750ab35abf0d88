import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;

/** Computes until it is ended, and writes a byte for each small unit of work. */
public class Busy {
    static int index(List<String> words) {
        var counts = new TreeMap<String, Integer>();
        words.forEach(word -> counts.merge(word.toUpperCase(), 1, Integer::sum));
        return counts.size();
    }

    static int work(int seed) {
        var words = new ArrayList<String>();
        for (int i = 0; i < 2000; i++) {
            words.add("item" + (seed + i * 31) % 997);
        }
        return index(words);
    }

    public static void main(String[] arguments) {
        for (int seed = 0;; seed++) {
            System.out.write(work(seed & 0xffff));
            System.out.flush();
        }
    }
}
