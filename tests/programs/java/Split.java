/** Spends its time 60/30/10 in three methods. Usage: Split ROUNDS */
public class Split {
    static long state = 1;

    static void sixty() {
        long x = state;
        for (long i = 0; i < 60_000; i++) {
            x = (x ^ x >>> 7) * 6364136223846793005L + i;
        }
        state = x;
    }

    static void thirty() {
        long x = state;
        for (long i = 0; i < 30_000; i++) {
            x = (x ^ x >>> 7) * 6364136223846793005L + i;
        }
        state = x;
    }

    static void ten() {
        long x = state;
        for (long i = 0; i < 10_000; i++) {
            x = (x ^ x >>> 7) * 6364136223846793005L + i;
        }
        state = x;
    }

    static void round() {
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
