/** Spends its time 60/30/10 in three methods. Usage: Split ROUNDS */
public class Split {
    static long state = 1;
    static long unit;

    static void sixty() {
        long x = state;
        for (long i = 0; i < 6 * unit; i++) {
            x = (x ^ x >>> 7) * 6364136223846793005L + i;
        }
        state = x;
    }

    static void thirty() {
        long x = state;
        for (long i = 0; i < 3 * unit; i++) {
            x = (x ^ x >>> 7) * 6364136223846793005L + i;
        }
        state = x;
    }

    static void ten() {
        long x = state;
        for (long i = 0; i < 1 * unit; i++) {
            x = (x ^ x >>> 7) * 6364136223846793005L + i;
        }
        state = x;
    }

    /** Rounds differ in length, or they could keep step with the samples. */
    static void round() {
        unit = 5_000 + (state >>> 8) % 10_000;
        sixty();
        thirty();
        ten();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 1000; i++) {
            round();
        }
        System.out.println("ready");
        System.in.read();
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) {
            round();
        }
        System.out.println("done");
        System.in.read();
    }
}
