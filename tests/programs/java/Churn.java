import java.net.URL;
import java.net.URLClassLoader;

/**
 * Loads, compiles and unloads two classes of the same shape in turn, so that each takes the other's
 * addresses. Each is called from a method with its name. Usage: Churn ROUNDS
 */
public class Churn {
    public static class Head implements Runnable {
        long state;

        public void run() {
            for (int i = 0; i < 1000; i++) {
                state = state * 31 + i;
            }
        }
    }

    public static class Tail implements Runnable {
        long state;

        public void run() {
            for (int i = 0; i < 1000; i++) {
                state = state * 31 + i;
            }
        }
    }

    static void repeat(String name) throws Exception {
        URL[] path = {Churn.class.getProtectionDomain().getCodeSource().getLocation()};
        try (var loader = new URLClassLoader(path, null)) {
            var work = (Runnable) loader.loadClass(name).getConstructor().newInstance();
            for (int i = 0; i < 3000; i++) {
                work.run();
            }
        }
    }

    static void head() throws Exception {
        repeat("Churn$Head");
    }

    static void tail() throws Exception {
        repeat("Churn$Tail");
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) {
            head();
            System.gc();
            tail();
            System.gc();
        }
        System.out.println("done");
        System.in.read();
    }
}
