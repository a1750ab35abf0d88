/**
 * Does little but call, so that samples fall in prologues, epilogues, stubs and adapters. Each
 * method has one caller, so a skipped or invented frame shows. Usage: Calls ROUNDS [alike]
 */
public class Calls {
    interface Step {
        long take(long value);
    }

    static final class A implements Step {
        public long take(long value) {
            return a1(value) + 1;
        }
    }

    static final class B implements Step {
        public long take(long value) {
            return b1(value, 1, 2, 3, 4, 5, 6, 7) + 2;
        }
    }

    static final class C implements Step {
        public long take(long value) {
            return c1(value) + 3;
        }
    }

    static final long[] from = new long[40], to = new long[40];

    static long a1(long value) {
        return a2(value) * 3;
    }

    static long a2(long value) {
        return value ^ 5;
    }

    static long b1(long value, long a, long b, long c, long d, long e, long f, long g) {
        return b2(value + a + b + c + d + e + f + g);
    }

    static synchronized long b2(long value) {
        return value + 1;
    }

    static long c1(long value) {
        System.arraycopy(from, 0, to, 0, (int) (value & 31));
        return value + 1;
    }

    static long round(Step[] steps, long value) {
        for (Step step : steps) {
            value = step.take(value);
        }
        return value;
    }

    static long run(long rounds, Step[] steps) {
        long value = 0;
        for (; rounds > 0; rounds--) {
            value = round(steps, value);
        }
        return value;
    }

    public static void main(String[] arguments) throws Exception {
        // Steps that are all alike get inlined, so that no time goes into the stubs between them.
        Step[] steps = arguments.length > 1 ? new Step[] {new B(), new B(), new B()}
                                            : new Step[] {new A(), new B(), new C()};
        System.out.println("ready");
        System.in.read();
        run(Long.parseLong(arguments[0]), steps);
        System.out.println("done");
        System.in.read();
    }
}
