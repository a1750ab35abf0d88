/*
 * A small threaded server with tracepoints, and customers of its own on the loopback interface.
 *
 *     weft record -- build/examples/shop [SECONDS]
 *     weft report
 *     weft why
 *
 * It has two faults to find. price_item() is far slower than it need be; and checkpoint() holds
 * table_lock while it waits for the disk, so now and then every checkout stalls.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

#define KEEP_IN_PROFILES __attribute__((noinline))

enum {
    CUSTOMERS = 3,
    ITEMS = 4,
    SECONDS_MAX = 600,
    THINKING_MICROSECONDS = 700,
    CHECKPOINT_PERIOD_MICROSECONDS = 400000,
    SLOW_DISK_MICROSECONDS = 30000,
};

enum outcome {
    SOLD,
    OUT_OF_STOCK
};
static const struct weft_trace_label outcomes[] = {WEFT_LABEL(SOLD), WEFT_LABEL(OUT_OF_STOCK)};
static const char *const item_names[ITEMS] = {"yarn", "loom", "shuttle", "bobbin"};

struct order {
    uint64_t id;
    uint32_t item;
    uint32_t quantity;
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t stock[ITEMS];
static atomic_uint_fast64_t orders_placed;
static atomic_int in_flight;
static atomic_bool closing;
static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener;

static void require(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

KEEP_IN_PROFILES static uint32_t price_item(const struct order *order)
{
    uint64_t price = order->id;
    for (int round = 0; round < 60000; round++)
        price = (price ^ price >> 31) * 0x9e3779b97f4a7c15 + order->item;
    return (uint32_t)(100 + price % 900) * order->quantity;
}

KEEP_IN_PROFILES static enum outcome take_from_stock(const struct order *order)
{
    pthread_mutex_lock(&table_lock);
    bool available = stock[order->item] >= order->quantity;
    if (available)
        stock[order->item] -= order->quantity;
    pthread_mutex_unlock(&table_lock);
    return available ? SOLD : OUT_OF_STOCK;
}

KEEP_IN_PROFILES static uint32_t checkout(const struct order *order)
{
    WEFT_SCOPE(shop, checkout, WEFT_FIELD(id, order->id));
    uint32_t total = price_item(order);
    enum outcome outcome = take_from_stock(order);
    WEFT_EVENT(shop, order, WEFT_FIELD(id, order->id), WEFT_FIELD(item, item_names[order->item]),
               WEFT_FIELD(total, total), WEFT_FIELD_ENUM(outcome, outcome, outcomes));
    if (outcome == OUT_OF_STOCK)
        WEFT_LOG(WEFT_LEVEL_WARNING, shop, "no %s left", item_names[order->item]);
    return outcome == SOLD ? total : 0;
}

static void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    int connection = accept(listener, NULL, NULL);
    require(connection >= 0, "accept");
    struct order order;
    while (recv(connection, &order, sizeof(order), MSG_WAITALL) == sizeof(order) &&
           order.item < ITEMS) {
        /* This span began on the customer's thread. */
        WEFT_END_ID(shop, delivery, order.id);
        int depth = ++in_flight;
        WEFT_COUNTER(shop, in_flight, depth);
        uint32_t total = checkout(&order);
        WEFT_COUNTER_ADD(shop, takings, total);
        in_flight--;
        send(connection, &total, sizeof(total), MSG_NOSIGNAL);
    }
    close(connection);
    return unused;
}

static void restock(void)
{
    for (int item = 0; item < ITEMS; item++)
        stock[item] = 350;
}

KEEP_IN_PROFILES static void checkpoint(FILE *journal, int number)
{
    pthread_mutex_lock(&table_lock);
    WEFT_CHANNEL_BEGIN(shop, "storage", "journal", 0xd9822b, "checkpoint %d", number);
    fwrite(stock, sizeof(stock), 1, journal);
    fflush(journal);
    fsync(fileno(journal));
    usleep(SLOW_DISK_MICROSECONDS);
    restock();
    WEFT_CHANNEL_END(shop, "storage", "journal");
    pthread_mutex_unlock(&table_lock);
}

static void *flush_periodically(void *unused)
{
    pthread_setname_np(pthread_self(), "flusher");
    char path[] = "/tmp/shop-XXXXXX/wal.dat";
    char *slash = strrchr(path, '/');
    *slash = '\0';
    require(mkdtemp(path), path);
    *slash = '/';
    FILE *journal = fopen(path, "w");
    require(journal, path);
    for (int number = 1; usleep(CHECKPOINT_PERIOD_MICROSECONDS), !closing; number++)
        checkpoint(journal, number);
    fclose(journal);
    unlink(path);
    *slash = '\0';
    rmdir(path);
    return unused;
}

static void *go_shopping(void *unused)
{
    pthread_setname_np(pthread_self(), "customer");
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    require(connection >= 0 &&
                connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0,
            "connect");
    while (!closing) {
        uint64_t id = ++orders_placed;
        struct order order = {id, id % ITEMS, 1 + id % 3};
        uint32_t total;
        WEFT_BEGIN_ID(shop, delivery, id);
        require(send(connection, &order, sizeof(order), MSG_NOSIGNAL) == sizeof(order), "send");
        require(recv(connection, &total, sizeof(total), MSG_WAITALL) == sizeof(total), "recv");
        usleep(THINKING_MICROSECONDS);
    }
    close(connection);
    return unused;
}

static void open_shop(void)
{
    socklen_t size = sizeof(address);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
                listen(listener, CUSTOMERS) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &size) == 0,
            "cannot listen on the loopback interface");
    restock();
    WEFT_MARK(shop, "open on port %d", ntohs(address.sin_port));
}

int main(int argc, char **argv)
{
    char *rest = "";
    double seconds = argc > 1 ? strtod(argv[1], &rest) : 2;
    if (argc > 2 || *rest || !(seconds > 0 && seconds <= SECONDS_MAX)) {
        fprintf(stderr, "usage: shop [SECONDS]   (2 by default, and at most %d)\n", SECONDS_MAX);
        return 2;
    }
    open_shop();
    pthread_t threads[2 * CUSTOMERS + 1];
    for (int i = 0; i <= 2 * CUSTOMERS; i++) {
        void *(*work)(void *) = i == 0 ? flush_periodically : i <= CUSTOMERS ? serve : go_shopping;
        require(pthread_create(&threads[i], NULL, work, NULL) == 0, "pthread_create");
    }
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
    closing = true;
    for (int i = 0; i <= 2 * CUSTOMERS; i++)
        pthread_join(threads[i], NULL);
    WEFT_MARK(shop, "closed");
    printf("shop: served %llu orders in %g s\n", (unsigned long long)orders_placed, seconds);
    return 0;
}
