/* Ordinary code of several kinds, for comparing every variable at every statement with gdb. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))

enum token_kind {
    TOKEN_END = -1,
    TOKEN_NUMBER,
    TOKEN_PLUS,
    TOKEN_TIMES
};

struct token {
    enum token_kind kind;
    long value;
};

struct span {
    const char *text;
    size_t length;
};

struct node {
    struct node *left, *right;
    int16_t key;
    unsigned height : 5;
    int balance : 3;
    bool is_red : 1;
};

struct box {
    short x, y;
    uint8_t colour[3];
    float scale;
};

static volatile long sink;
static __thread int depth_reached = 3;

KEEP static void consume(long value)
{
    sink += value;
}

static inline struct span skip(struct span span, size_t count)
{
    struct span rest = {span.text + count, span.length - count};
    return rest;
}

static struct token next_token(struct span *input)
{
    struct token token = {TOKEN_END, 0};
    while (input->length && *input->text == ' ')
        *input = skip(*input, 1);
    if (!input->length)
        return token;
    char first = *input->text;
    if (first == '+' || first == '*') {
        token.kind = first == '+' ? TOKEN_PLUS : TOKEN_TIMES;
        *input = skip(*input, 1);
        return token;
    }
    token.kind = TOKEN_NUMBER;
    for (; input->length && *input->text >= '0'; *input = skip(*input, 1)) {
        int digit = *input->text - '0';
        token.value = token.value * 10 + digit;
    }
    return token;
}

KEEP static long calculate(struct span input)
{
    long sum = 0, product = 1;
    for (struct token token; (token = next_token(&input)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_NUMBER) {
            product *= token.value;
        } else if (token.kind == TOKEN_PLUS) {
            sum += product;
            product = 1;
        }
        consume(sum);
    }
    return sum + product;
}

static inline void swap(int *left, int *right)
{
    int held = *left;
    *left = *right;
    *right = held;
}

KEEP static void sort(int *items, int low, int high)
{
    if (low >= high)
        return;
    int pivot = items[high], next = low;
    for (int i = low; i < high; i++)
        if (items[i] < pivot)
            swap(&items[i], &items[next++]);
    swap(&items[next], &items[high]);
    sort(items, low, next - 1);
    sort(items, next + 1, high);
    consume(pivot);
}

KEEP static struct node *insert(struct node *root, int16_t key, struct node **spare)
{
    static unsigned calls;
    calls++;
    if (!root) {
        struct node fresh = {.key = key, .height = calls % 32, .balance = -2, .is_red = key & 1};
        root = (*spare)++;
        *root = fresh;
        return root;
    }
    struct node **side = key < root->key ? &root->left : &root->right;
    *side = insert(*side, key, spare);
    depth_reached++;
    return root;
}

KEEP static uint32_t checksum(const uint8_t *data, size_t size, uint32_t seed)
{
    const uint32_t prime = 16777619;
    uint64_t wide = seed;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = data[i];
        int8_t signed_byte = (int8_t)(byte * 3);
        uint64_t third = wide / 3;
        int rest = (int)size % 7 - signed_byte;
        wide = (wide ^ byte) * prime;
        (void)third;
        (void)rest;
        consume(signed_byte);
    }
    return (uint32_t)(wide >> 7);
}

KEEP static struct box grow(struct box box, int by, double factor)
{
    struct box larger = box;
    larger.x = (short)(larger.x + by);
    consume(larger.x);
    larger.scale = (float)(box.scale * factor);
    larger.colour[1] ^= 0x80;
    consume(larger.y);
    return larger;
}

KEEP long many(int a, long b, short c, char d, unsigned e, long f, int g, long h, int i, short j)
{
    long first = a + b + c;
    consume(first);
    long second = d + e + f + g;
    consume(second);
    consume(h + i + j);
    return first - second;
}

KEEP static int total(int count, ...)
{
    va_list arguments;
    int sum = 0;
    va_start(arguments, count);
    for (int i = 0; i < count; i++)
        sum += va_arg(arguments, int);
    va_end(arguments);
    return sum;
}

KEEP static int realigned(int count, int seed)
{
    _Alignas(64) char line[64] = "";
    int squares[count];
    for (int i = 0; i < count; i++)
        squares[i] = i * seed;
    int length = snprintf(line, sizeof line, "%d", squares[count - 1]);
    consume(length);
    return line[0];
}

static inline int scaled(const int *by, const struct box *box)
{
    consume(*by);
    return *by * box->x;
}

int main(int argc, char **argv)
{
    int items[] = {9, -4, 7, argc, 12, 3};
    struct node nodes[6] = {0}, *spare = nodes, *root = NULL;
    const char *formula = argc > 5 ? argv[1] : "12 + 3*4";
    consume(calculate((struct span){formula, strlen(formula)}));
    for (int i = 0; i < 6; i++)
        root = insert(root, (int16_t)items[i], &spare);
    sort(items, 0, 5);
    consume(checksum((const uint8_t *)formula, strlen(formula), 0x9e3779b9U * argc));
    struct box box = {(short)(argc + 4), -6, {1, 2, 250}, 1.5F};
    box = grow(box, argc + 1, 2.25 * argc);
    int by = argc * 5;
    consume(scaled(&by, &box));
    consume(many(argc, -2, 3, 'd', 5, 6, -7, 8, 9, -10));
    consume(total(3, argc, 20, 300) + realigned(argc + 2, 11));
    return depth_reached < 0;
}
