/** Compares strings, which the optimising compiler does inline and with a word pushed. */
public class Compare {
    static final String LEFT = "item".repeat(50) + "a", RIGHT = "item".repeat(50) + "b";
    static final String[] WORDS = {LEFT, RIGHT};
    static int total;

    static void compare() {
        for (int i = 0; i < 1000; i++) {
            total += WORDS[i & 1].compareTo(WORDS[~i & 1]);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 20_000; i++) {
            compare();
        }
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < 30_000; i++) {
            compare();
        }
        System.out.println("done");
        System.in.read();
    }
}
