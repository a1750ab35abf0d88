#include "kernel/bpf/linker.h"

void linked_code_deinit(struct linked_code *code)
{
    free(code->instructions.items);
    free(code->functions.items);
    free(code->lines.items);
    *code = (struct linked_code){0};
}

bool linked_code_append(struct linked_code *code, const struct bpf_insn *instructions, size_t count)
{
    if (!ARRAY_RESERVE(&code->instructions, code->instructions.count + count))
        return false;
    memcpy(code->instructions.items + code->instructions.count, instructions,
           count * sizeof *instructions);
    code->instructions.count += count;
    return true;
}

static bool append(struct linked_code *program, struct linked_function function,
                   const struct bpf_insn *instructions, size_t count)
{
    function.origin = function.start;
    function.start = (uint32_t)program->instructions.count;
    return ARRAY_PUSH(&program->functions, function) &&
           linked_code_append(program, instructions, count);
}

struct linking {
    const struct linked_code *library;
    struct linked_code *program;
    uint32_t *starts; /* in the program, of each of the library's functions; 0 until it is there */
};

static struct error *link_call(struct linking *linking, size_t position, size_t callee);

/* Copies a function of the library, and those that it calls. */
static struct error *add_function(struct linking *linking, size_t index)
{
    const struct linked_code *library = linking->library;
    const struct linked_function *functions = library->functions.items;
    size_t start = functions[index].start;
    size_t end = index + 1 < library->functions.count ? functions[index + 1].start
                                                      : library->instructions.count;
    size_t copy = linking->starts[index] = (uint32_t)linking->program->instructions.count;
    if (!append(linking->program, functions[index], library->instructions.items + start,
                end - start))
        return error_no_memory();
    for (size_t i = start; i < end; i++) {
        const struct bpf_insn *call = &library->instructions.items[i];
        if (!refers_to_function(call))
            continue;
        size_t callee = 0;
        while (callee < library->functions.count &&
               functions[callee].start != (int64_t)i + 1 + call->imm)
            callee++;
        TRY(link_call(linking, copy + i - start, callee));
    }
    return NULL;
}

static struct error *link_call(struct linking *linking, size_t position, size_t callee)
{
    if (callee == linking->library->functions.count)
        return error_failed("a kernel program calls a routine that was not built into weft");
    if (!linking->starts[callee])
        TRY(add_function(linking, callee));
    linking->program->instructions.items[position].imm =
        (int32_t)linking->starts[callee] - (int32_t)position - 1;
    return NULL;
}

struct error *link_program(const struct assembler *code, const struct linked_code *library,
                           struct linked_code *program)
{
    AUTO_FREE uint32_t *starts = calloc(library->functions.count, sizeof *starts);
    if (!starts || !append(program, library->functions.items[0], code->instructions.items,
                           code->instructions.count))
        return error_no_memory();
    struct linking linking = {library, program, starts};
    for (size_t i = 0; i < code->calls.count; i++) {
        size_t callee = 0;
        while (callee < library->functions.count &&
               strcmp(library->functions.items[callee].name, code->calls.items[i].text) != 0)
            callee++;
        TRY(link_call(&linking, code->calls.items[i].position, callee));
    }
    return NULL;
}
