import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** An HTTP server with a thread pool. The query names a fault. Usage: Server PORT */
public class Server {
    static final Object prices = new Object();
    static long checkouts;

    static void sleep(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    static void reloadPrices() {
        sleep(20);
        synchronized (prices) {
            long stop = System.nanoTime() + 300_000_000;
            while (System.nanoTime() < stop) {
                Thread.onSpinWait();
            }
        }
    }

    static void handle(HttpExchange exchange) throws IOException {
        String path = exchange.getRequestURI().getPath();
        String fault = exchange.getRequestURI().getQuery();
        if (path.equals("/report")) {
            sleep(300);
        }
        if (path.startsWith("/checkout/")) {
            synchronized (prices) {
                checkouts++;
            }
        }
        if ("sleep".equals(fault)) {
            sleep(250);
        }
        if ("hold-lock".equals(fault)) {
            new Thread(Server::reloadPrices, "reloader").start();
        }
        exchange.sendResponseHeaders(200, 3);
        exchange.getResponseBody().write("ok\n".getBytes());
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        HttpServer server = HttpServer.create(address, 64);
        server.createContext("/", Server::handle);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
    }
}
