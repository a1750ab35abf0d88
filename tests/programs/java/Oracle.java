import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Writes its own stack, as StackWalker gives it, with one system call from the line that took it.
 * Each write has another size, by which a test finds it. Usage: Oracle FILE JNI-LIBRARY
 */
public class Oracle {
    static final StackWalker WALKER = StackWalker.getInstance(StackWalker.Option.SHOW_REFLECT_FRAMES);
    static final byte[] NOTHING = {};
    static FileOutputStream out;
    static int writes;
    static volatile boolean isOn;
    static long sum;

    static native void throughC(Runnable callback);

    static byte[] describe() {
        if (!isOn) {
            return NOTHING;
        }
        String text = WALKER.walk(frames -> frames.skip(1).map(frame -> frame.getClassName() + "."
                + frame.getMethodName() + "," + frame.getFileName() + ","
                + Math.max(frame.getLineNumber(), 0)).collect(Collectors.joining(" ")));
        return (text + " ".repeat(8000 + writes++ - text.length()) + "\n").getBytes();
    }

    static void leaf() {
        try {
            out.write(describe());
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    static void inner() {
        sum++;
        leaf();
    }

    static void outer(int depth) {
        if (depth > 0) {
            outer(depth - 1);
        } else {
            inner();
        }
    }

    /** Some of its arguments are on the stack, where the interpreter needs more room for them. */
    static synchronized void wide(long a, long b, long c, long d, long e, long f, long g, long h) {
        sum += a + b + c + d + e + f + g + h;
        List.of(2).forEach(depth -> outer(depth));
    }

    static class Shape {
        void draw() {
            wide(1, 2, 3, 4, 5, 6, 7, 8);
        }
    }

    static class Late extends Shape {
        @Override
        void draw() {}
    }

    static boolean loadsLate;

    /** Compiled on the belief that Shape has no subclass, and still running when one is loaded. */
    static void believer(Shape shape) {
        shape.draw();
        disprove();
    }

    static void disprove() {
        if (loadsLate) {
            new Late().draw();
            leaf();
        }
    }

    static void round(boolean isWritten) {
        isOn = isWritten;
        believer(new Shape());
    }

    public static void main(String[] arguments) throws Exception {
        out = new FileOutputStream(arguments[0]);
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < 30_000; i++) {
            round(i % 1500 == 0);
        }
        round(true);
        loadsLate = true;
        round(true);
        Oracle.class.getDeclaredMethod("inner").invoke(null);
        System.load(arguments[1]);
        throughC(Oracle::inner);
        Thread thread = new Thread(() -> outer(30));
        thread.start();
        thread.join();
        System.out.println("done");
        System.in.read();
    }
}
