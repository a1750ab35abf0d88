/*
 * Stands in for the kernel: runs a plan's operations on a process that a debugger holds stopped.
 * Reads commands, and while it serves one may ask "? WHAT A B", to which the answer is bytes in
 * hex, or "-".
 *
 *   plan SPEC               a line "site NUMBER ADDRESS ENTRY" for each site, then "done [ERROR]"
 *   enter SITE BIAS CALL    fills the slots that a return probe takes at the entry; then "done"
 *   hit SITE BIAS CALL      fills the others; then the event as JSON
 */
#include <inttypes.h>

#include "base/cursor.h"
#include "output/events/json.h"
#include "probe/dwarf/program.h"

enum {
    CALLS_MAX = 16
};

struct known_site {
    const struct probe_event *event;
    const struct site *site;
};

struct call {
    struct slot_data slots[EVENT_SLOTS_MAX];
    uint8_t bytes[EVENT_SLOTS_MAX][SLOT_BYTES_MAX];
};

struct run {
    const struct site *site;
    uint64_t bias;
    uint64_t stack[OPERATION_DEPTH_MAX];
    size_t depth;
    uint8_t *bytes;
    struct slot_data *slot;
    uint32_t slot_size;
};

static ARRAY(struct known_site) sites;
static ARRAY(struct probe_plan *) plans;
static struct call calls[CALLS_MAX];

/* Returns how many bytes came. */
static size_t ask(const char *what, uint64_t first, uint64_t second, void *answer)
{
    char line[2 * SLOT_BYTES_MAX + 2];
    printf("? %s %" PRIu64 " %" PRIu64 "\n", what, first, second);
    fflush(stdout);
    if (!fgets(line, sizeof line, stdin))
        exit(1);
    size_t size = strlen(line) / 2 * (*line != '-');
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)answer)[i] =
            (uint8_t)strtoul((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
    return size;
}

static uint64_t combine(uint8_t code, uint64_t a, uint64_t b)
{
    const int64_t x = (int64_t)a, y = (int64_t)b;
    const uint64_t results[] = {
        [OP_ADD] = a + b,
        [OP_SUBTRACT] = a - b,
        [OP_MULTIPLY] = a * b,
        [OP_DIVIDE] = y == -1 || !y ? -a : (uint64_t)(x / y),
        [OP_MODULO] = b ? a % b : 0,
        [OP_AND] = a & b,
        [OP_OR] = a | b,
        [OP_XOR] = a ^ b,
        [OP_SHIFT_LEFT] = a << b % 64,
        [OP_SHIFT_RIGHT] = a >> b % 64,
        [OP_SHIFT_RIGHT_SIGNED] = (uint64_t)(x >> b % 64),
        [OP_EQUAL] = x == y,
        [OP_NOT_EQUAL] = x != y,
        [OP_LESS] = x<y, [OP_LESS_EQUAL] = x <= y, [OP_GREATER] = x> y,
        [OP_GREATER_EQUAL] = x >= y,
    };
    return results[code];
}

static uint32_t execute(struct run *run, struct operations operations);

static uint32_t push(struct run *run, const struct operation *operation)
{
    uint64_t value = (uint64_t)operation->value, result = value;
    if (operation->code == OP_ADDRESS)
        result += run->bias;
    else if (operation->code == OP_REGISTER)
        ask("register", value, 0, &result);
    else if (operation->code == OP_VECTOR)
        ask("vector", value, operation->offset, &result);
    else if (operation->code == OP_PICK)
        result = run->stack[run->depth - 1 - value];
    else if (operation->code == OP_THREAD_POINTER && !ask("thread", 0, 0, &result))
        return VALUE_UNKNOWN;
    if (operation->code == OP_ENTRY_REGISTER) {
        struct run key = {run->site};
        if (execute(&key, run->site->entry_stack) || !ask("entry", value, key.stack[0], &result))
            return VALUE_UNKNOWN;
    }
    run->stack[run->depth++] = result;
    return VALUE_PRESENT;
}

static uint32_t fill(struct run *run, const struct operation *operation, uint64_t top)
{
    uint8_t *to = run->bytes + operation->offset;
    if (operation->offset + operation->size > run->slot_size)
        abort();
    if (operation->code == OP_STORE) {
        memcpy(to, &top, operation->size);
        return VALUE_PRESENT;
    }
    if (operation->code == OP_COPY)
        return ask("memory", top, operation->size, to) ? VALUE_PRESENT : VALUE_UNREADABLE;
    size_t size = ask("string", top, run->slot_size, to);
    run->slot->length = (uint32_t)size - 1;
    return !size ? VALUE_UNREADABLE : to[size - 1] ? VALUE_TRUNCATED : VALUE_PRESENT;
}

static uint32_t step(struct run *run, const struct operation *operation)
{
    if (operation->code <= OP_PICK)
        return push(run, operation);
    uint64_t *top = &run->stack[run->depth - 1], value = *top;
    run->depth += (size_t)operation_effect(operation);
    switch (operation->code) {
    case OP_OFFSET:
        *top += (uint64_t)operation->value;
        break;
    case OP_LOAD:
        *top = 0;
        return ask("memory", value, operation->size, top) ? VALUE_PRESENT : VALUE_UNREADABLE;
    case OP_NOT_NULL:
        return value ? VALUE_PRESENT : VALUE_NULL;
    case OP_ZERO_EXTEND:
        *top &= UINT64_MAX >> (64 - operation->size);
        break;
    case OP_SIGN_EXTEND:
        *top = (uint64_t)sign_extend(value, operation->size);
        break;
    case OP_ABSOLUTE:
    case OP_NEGATE:
        *top = operation->code == OP_NEGATE || (int64_t)value < 0 ? -value : value;
        break;
    case OP_NOT:
        *top = ~value;
        break;
    case OP_SWAP:
        *top = top[-1];
        top[-1] = value;
        break;
    case OP_DROP:
        break;
    case OP_STORE ... OP_STRING:
        return fill(run, operation, value);
    default:
        if (!value && (operation->code == OP_DIVIDE || operation->code == OP_MODULO))
            return VALUE_UNKNOWN;
        top[-1] = combine(operation->code, top[-1], value);
    }
    return VALUE_PRESENT;
}

static uint32_t execute(struct run *run, struct operations operations)
{
    uint32_t state = VALUE_PRESENT;
    for (size_t i = 0; i < operations.count && state == VALUE_PRESENT; i++)
        state = step(run, &operations.items[i]);
    return state;
}

static void print_event(struct known_site known, const struct call *call)
{
    AUTO_FREE struct value *values =
        calloc(probe_event_value_count(known.event) + 1, sizeof *values);
    CLEANUP(json_lines_destroy_scoped) struct json_lines *lines = json_lines_create();
    AUTO_BUFFER struct buffer text = {0};
    probe_event_decode(known.event, known.site, call->slots, values);
    json_lines_add(lines, &text, &(struct event){.type = &known.event->type, .values = values});
    fputs(buffer_text(&text), stdout);
}

static void serve_hit(char *arguments, bool at_entry)
{
    struct known_site known = sites.items[strtoull(arguments, &arguments, 10)];
    uint64_t bias = strtoull(arguments, &arguments, 10);
    struct call *call = &calls[strtoull(arguments, NULL, 10) % CALLS_MAX];
    for (size_t i = 0; i < known.event->slot_count; i++) {
        if (known.event->slots[i].at_entry != at_entry)
            continue;
        struct run run = {known.site, bias, .bytes = call->bytes[i], .slot = &call->slots[i],
                          .slot_size = known.event->slots[i].size};
        memset(run.bytes, 0xa5, run.slot_size);
        run.slot->bytes = run.bytes;
        run.slot->state = execute(&run, known.site->fetches[i].operations);
        if (run.slot->state == VALUE_PRESENT && run.depth)
            abort();
    }
    if (at_entry)
        puts("done");
    else
        print_event(known, call);
}

static struct error *make_plan(struct probed_program *program, const char *text,
                               struct probe_plan *plan)
{
    struct probe_spec *spec = arena_allocate(&plan->arena, sizeof *spec);
    plan->spec = spec;
    plan->can_read_vectors = plan->can_read_thread_pointer = plan->can_read_entry_registers = true;
    TRY(probe_spec_parse(text, &plan->arena, spec));
    return resolve_in_program(plan, program);
}

/* A plan that names a variable which is optimised out fails, but has its sites all the same. */
static void serve_plan(struct probed_program *program, const char *text)
{
    struct probe_plan *plan = calloc(1, sizeof *plan);
    if (!plan || !ARRAY_PUSH(&plans, plan))
        abort();
    AUTO_ERROR struct error *error = make_plan(program, text, plan);
    for (size_t i = 0; i < plan->events.count; i++) {
        const struct probe_event *event = plan->events.items[i];
        for (size_t j = 0; j < event->sites.count; j++) {
            const struct site *site = &event->sites.items[j];
            printf("site %zu %" PRIu64 " %" PRIu64 "\n", sites.count, site->address,
                   site->needs_entry ? site->address - site->offset + site->entry_offset : 0);
            if (!ARRAY_PUSH(&sites, (struct known_site){event, site}))
                abort();
        }
    }
    printf("done %.*s\n", error ? (int)strcspn(error->message, "\n") : 0,
           error ? error->message : "");
}

int main(int argc, char **argv)
{
    CLEANUP(program_deinit) struct probed_program program;
    AUTO_ERROR struct error *error =
        program_init(&program, argv[argc - 1], &(struct binary_search){0});
    char line[SPEC_LENGTH_MAX];
    while (!error && !fflush(stdout) && fgets(line, sizeof line, stdin)) {
        char *arguments = strchr(line, ' ') + 1;
        if (*line == 'p')
            serve_plan(&program, arguments);
        else
            serve_hit(arguments, *line == 'e');
    }
    return error != NULL;
}
