import java.io.FileOutputStream;
import java.util.ArrayList;
import java.util.stream.Collectors;

/**
 * Virtual threads that yield, and so have their frames moved to the heap and back, at every depth.
 * Each writes its own stack now and then, in a line of a length that no other has.
 * Usage: Virtual FILE ROUNDS
 */
public class Virtual {
    static FileOutputStream out;
    static int lines;
    static volatile long state = 1;

    static void note() throws Exception {
        String stack = StackWalker.getInstance().walk(frames -> frames.skip(1)
            .map(frame -> frame.getClassName() + "." + frame.getMethodName() + "," + frame.getLineNumber())
            .collect(Collectors.joining(" ")));
        synchronized (Virtual.class) {
            out.write((stack + " ".repeat(2000 + lines++ - stack.length()) + "\n").getBytes());
        }
    }

    static void work(boolean notes) throws Exception {
        for (int i = 0; i < 300; i++) {
            state = state * 31 + i;
        }
        if (notes) {
            note();
        }
    }

    static void left(int depth, boolean notes) throws Exception {
        if (depth > 0) {
            left(depth - 1, notes);
        } else {
            work(notes);
            Thread.yield();
        }
        work(notes);
    }

    static void right(int depth, boolean notes) throws Exception {
        if (depth > 0) {
            right(depth - 1, notes);
        } else {
            work(notes);
            Thread.yield();
        }
        work(notes);
    }

    static void run(boolean goesLeft, int rounds) {
        try {
            for (int round = 0; round <= rounds; round++) {
                boolean notes = round % (rounds / 2) == 0;
                if (goesLeft) {
                    left(5, notes);
                } else {
                    right(5, notes);
                }
            }
        } catch (Exception failure) {
            throw new RuntimeException(failure);
        }
    }

    public static void main(String[] arguments) throws Exception {
        out = new FileOutputStream(arguments[0]);
        int rounds = Integer.parseInt(arguments[1]);
        System.out.println("ready");
        System.in.read();
        var threads = new ArrayList<Thread>();
        for (int i = 0; i < 4; i++) {
            boolean goesLeft = i % 2 == 0;
            threads.add(Thread.startVirtualThread(() -> run(goesLeft, rounds)));
        }
        for (Thread thread : threads) {
            thread.join();
        }
        System.out.println("done");
        System.in.read();
    }
}
