/* A program for LTTng-UST. Usage: shop [everything PLUGIN | forks COUNT | exit | huge] */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void fire_notes(void);
static int fire_inside(int number);

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "shop_probes.h"

static int must_stop;

static int fire_inside(int number)
{
    lttng_ust_tracepoint(shop, order, 100 + number);
    if (!number)
        exit(0);
    return -number;
}

static void fire_text(size_t length)
{
    char *text = calloc(1, length + 1);
    if (!text)
        abort();
    memset(text, 'x', length);
    lttng_ust_tracepoint(shop, text, text);
    free(text);
}

static void fire_in_child(int items, char *program)
{
    pid_t child = fork();
    if (!child) {
        alarm(60);
        lttng_ust_tracepoint(shop, order, items);
        if (program)
            execl(program, program, NULL);
        exit(0);
    }
    int status;
    if (waitpid(child, &status, 0) != child || status)
        abort();
}

static void fire_everything(char *self, const char *plugin)
{
    static const uint32_t words[] = {0x01020304, 0xfffefdfc};
    for (int number = -3; number <= 4; number++)
        lttng_ust_tracepoint(shop, wide, number, words);
    lttng_ust_tracepoint(shop, empty);
    lttng_ust_tracepoint(shop, nested, 7);
    lttng_ust_tracepoint(shop, text, NULL);
    fire_text(300);
    fire_text(40000);
    fire_notes();
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(plugin, RTLD_NOW);
        if (!library)
            abort();
        ((int (*)(int, char **))dlsym(library, "main"))(2, (char *[]){"", "6"});
        dlclose(library);
    }
    fire_in_child(50, NULL);
    fire_in_child(51, self);
}

/* It is inside the probe for nearly all of its time. */
static void *keep_firing(void *text)
{
    while (!__atomic_load_n(&must_stop, __ATOMIC_RELAXED))
        lttng_ust_tracepoint(shop, text, text);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "everything") == 0) {
        fire_everything(argv[0], argv[2]);
    } else if (argc > 2 && strcmp(argv[1], "forks") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, keep_firing, "busy");
        for (long count = strtol(argv[2], NULL, 10); count > 0; count--)
            fire_in_child(50, NULL);
        __atomic_store_n(&must_stop, 1, __ATOMIC_RELAXED);
        pthread_join(thread, NULL);
    } else if (argc > 1 && strcmp(argv[1], "exit") == 0) {
        alarm(60);
        lttng_ust_tracepoint(shop, nested, 0);
    } else if (argc > 1) {
        fire_text(9 << 20);
    }
    lttng_ust_tracepoint(shop, order, 3);
    return 0;
}
