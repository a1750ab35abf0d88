import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Each thread stalls in one way, and is named for it. */
public class Stalls {
    static final Object prices = new Object();
    static final ReentrantLock stock = new ReentrantLock();
    static final ReentrantReadWriteLock rates = new ReentrantReadWriteLock();
    static volatile boolean isOver;
    static Object[] kept;

    static void nap(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
    }

    static Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.start();
        return thread;
    }

    static void readPrices() {
        synchronized (prices) {
            kept = null;
        }
    }

    static void readStock() {
        stock.lock();
        stock.unlock();
    }

    static void readRates() {
        rates.readLock().lock();
        rates.readLock().unlock();
    }

    /** The second comes late and may well be served first, though it is no cause. */
    static Thread[] queueUp(String name, Runnable work) {
        Thread first = start(name, work);
        Thread second = start("latecomer", () -> {
            nap(400);
            work.run();
        });
        nap(600);
        return new Thread[] {first, second};
    }

    static Thread[] reloadPrices() {
        synchronized (prices) {
            return queueUp("monitor", Stalls::readPrices);
        }
    }

    static Thread[] reloadStock() {
        stock.lock();
        try {
            return queueUp("lock", Stalls::readStock);
        } finally {
            stock.unlock();
        }
    }

    static Thread[] reloadRates() {
        rates.writeLock().lock();
        try {
            return queueUp("reader", Stalls::readRates);
        } finally {
            rates.writeLock().unlock();
        }
    }

    static void join(Thread... threads) throws InterruptedException {
        for (Thread thread : threads) {
            thread.join();
        }
    }

    static void spin() {
        while (!isOver) {
            Thread.onSpinWait();
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        join(reloadPrices());
        join(reloadStock());
        join(reloadRates());
        join(start("sleep", () -> nap(300)));
        for (int i = 0; i < 500_000; i++) {
            kept = new Object[] {kept};
        }
        Thread bystander = start("bystander", Stalls::spin);
        nap(20);
        join(start("collection", System::gc));
        isOver = true;
        join(bystander);
        System.out.println("done");
        System.in.read();
    }
}
