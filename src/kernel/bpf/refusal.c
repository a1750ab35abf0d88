/*
 * The verifier's log lists the instructions of the path that failed, as "12: (79) r1 = ...", and
 * then gives its reason. The last of those instructions that is a user's tells the source line.
 */
#include "kernel/bpf/refusal.h"

#include <ctype.h>

#include "base/text.h"

enum {
    REASON_LINES = 3,
    REASON_WIDTH = 200,
};

const struct linked_function *first_user_function(const struct linked_code *program)
{
    for (size_t i = 0; i < program->functions.count; i++)
        if (program->functions.items[i].object)
            return &program->functions.items[i];
    return NULL;
}

struct code_position {
    const struct linked_function *function;
    uint32_t origin; /* in the library */
};

static void move_to(struct code_position *position, const struct linked_code *program,
                    unsigned long instruction)
{
    for (size_t i = program->functions.count; i--;) {
        const struct linked_function *function = &program->functions.items[i];
        if (function->start > instruction)
            continue;
        if (function->object)
            *position = (struct code_position){function, function->origin + (uint32_t)instruction -
                                                             function->start};
        return;
    }
}

static const struct source_line *line_at(const struct linked_code *library,
                                         struct code_position position)
{
    const struct source_line *found = NULL;
    for (size_t i = 0; i < library->lines.count; i++) {
        const struct source_line *line = &library->lines.items[i];
        if (line->start >= position.function->origin && line->start <= position.origin)
            found = line;
    }
    return found;
}

static const char *next_line(const char *line)
{
    line = strchrnul(line, '\n');
    return line + (*line != 0);
}

/* Returns where the reason begins. */
static const char *follow_log(const char *log, const struct linked_code *program,
                              struct code_position *position)
{
    const char *reason = log;
    for (const char *line = log; *line; line = next_line(line)) {
        char *end;
        unsigned long instruction = strtoul(line, &end, 10);
        if (isdigit((unsigned char)*line) && starts_with(end, ": (")) {
            move_to(position, program, instruction);
            reason = next_line(line);
        }
    }
    /* These are found far from their cause, which they name. */
    static const char *const marks[] = {"alloc_insn=", "from insn "};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char *mark = strstr(reason, marks[i]);
        if (mark)
            move_to(position, program, strtoul(mark + strlen(marks[i]), NULL, 10));
    }
    return reason;
}

static bool is_bookkeeping(const char *line)
{
    static const char *const starts[] = {"processed ",  "verification time",
                                         "stack depth", "cur ",
                                         "old ",        "mark_precise",
                                         "from ",       "func#",
                                         "caller",      "callee",
                                         "Func#",       "to caller",
                                         "returning ",  "Validating "};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(line, starts[i]))
            return true;
    return !isalpha((unsigned char)*line);
}

static const char *advice_for(const char *reason)
{
    static const struct {
        const char *words, *advice;
    } known[] = {
        {"combined stack size", "weft's own frame takes a part of the stack; keep large "
                                "variables in a map"},
        {"#195896080", "the running kernel lacks a type or member that this line reads"},
        {"_or_null'", "test the pointer for NULL first"},
        {"access 'scalar'", "an address in the target is read with bpf_probe_read_user, or "
                            "named in the probe, as in 'cart->total'"},
        {"GPL", "the object's section \"license\" must name a licence that goes with the GPL"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(reason, known[i].words))
            return known[i].advice;
    return NULL;
}

struct error *refusal_explain(const struct linked_code *program, const struct linked_code *library,
                              const char *log)
{
    struct code_position position = {0};
    const char *reason = follow_log(log, program, &position);
    /* The sizes of frames are added up after all paths have passed. */
    const char *of_stack = strstr(reason, "combined stack size");
    if (of_stack || !position.function) {
        position.function = first_user_function(program);
        position.origin = position.function->origin;
        reason = of_stack ?: reason;
    }
    const struct source_line *line = line_at(library, position);
    AUTO_BUFFER struct buffer text = {0};
    if (line)
        buffer_printf(&text, "%s:%u: ", line->file, line->number);
    buffer_printf(&text, "the kernel's verifier refuses %s() of %s", position.function->source_name,
                  position.function->object);
    if (line && *line->text)
        buffer_printf(&text, "\n    %s", line->text + strspn(line->text, " \t"));
    int shown = 0;
    for (const char *next = reason; *next && shown < REASON_LINES; next = next_line(next)) {
        if (is_bookkeeping(next))
            continue;
        buffer_printf(&text, "\n%.*s", (int)MIN(strcspn(next, "\n"), (size_t)REASON_WIDTH), next);
        shown++;
    }
    if (advice_for(reason))
        buffer_printf(&text, "\n%s", advice_for(reason));
    if (!line)
        buffer_append_text(&text, "\ncompile it with -g to be told the line");
    return error_usage("%s\nWEFT_VERIFIER_LOG=FILE saves the verifier's whole account",
                       buffer_text(&text));
}
