/* Finds the places of FILE:LINE: the line's first statement, in each copy of its function. */
#include "probe/dwarf/names.h"
#include "probe/dwarf/place.h"
#include "probe/suggest.h"

struct line_candidate {
    struct probe_place place;
    const struct line_row *row;
    const void *copy;    /* the entry of the function, or of the inlined copy, that it is in */
    bool follows_itself; /* the statement before it has the same line and column */
    bool is_stray;       /* no inlined copy of its function claims its address */
};

struct line_search {
    struct probed_program *program;
    const char *file;
    uint32_t line;
    ARRAY(struct line_candidate) candidates;
    struct suggestion nearest_file;
    bool has_file;
    uint32_t before, after; /* the nearest lines that have code, or 0 */
    bool failed;

    /* The function in whose text the line lies, of those that the unit at hand has code for. */
    bool is_c;
    Dwarf_Die holder;
    uint64_t holder_line;
};

/* "a/./b/../c" becomes "a/c". */
static void tidy_path(const char *path, char *tidy)
{
    size_t length = 0;
    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        if (size == 2 && !strncmp(path, "..", 2)) {
            while (length && tidy[--length] != '/')
                continue;
        } else if (size && !(size == 1 && *path == '.') && length + size + 2 < PATH_MAX) {
            tidy[length++] = '/';
            memcpy(tidy + length, path, size);
            length += size;
        }
    }
    tidy[length] = 0;
}

static bool is_wanted_file(const struct line_search *search, const char *path)
{
    char wanted[PATH_MAX], tidy[PATH_MAX];
    if (!path)
        return false;
    tidy_path(search->file, wanted);
    tidy_path(path, tidy);
    size_t length = strlen(tidy), wanted_length = strlen(wanted);
    return length >= wanted_length && !strcmp(tidy + length - wanted_length, wanted);
}

/* The line at which a function starts, if that is in the file and no later than the line; else 0.
 */
static uint64_t starting_line(struct line_search *search, Dwarf_Die *die, uint64_t above)
{
    uint64_t line = die_number_or_zero(die, DW_AT_decl_line);
    if (line <= above || line > search->line)
        return 0;
    return is_wanted_file(search, program_file_of(search->program, die, DW_AT_decl_file)) ? line
                                                                                          : 0;
}

/* A lambda ends before the function around it does, so it says nothing about later lines. */
static bool is_lambda(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return !name || *name == '{' || !strncmp(name, "operator()", strlen("operator()"));
}

static enum walk_step visit_for_holder(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct line_search *search = context;
    uint64_t entry, line;
    if (!die_is_function(die))
        return die_may_hold_code(die, search->is_c) ? WALK_INTO : WALK_PAST;
    if (die_entry(die, &entry) && !die_flag(die, DW_AT_artificial) && !is_lambda(die) &&
        (line = starting_line(search, die, search->holder_line))) {
        search->holder = die_origin(die);
        search->holder_line = line;
    }
    return WALK_INTO;
}

struct copy_search {
    const void *origin;
    uint64_t address;
    struct die_path *found;
};

/* A statement of no instructions may lie just outside its inlined copy's ranges. */
static enum walk_step visit_for_copy(void *context, Dwarf_Die *die, const struct die_path *path)
{
    (void)path;
    struct copy_search *search = context;
    uint64_t entry;
    if (dwarf_tag(die) != DW_TAG_inlined_subroutine || die_origin(die).addr != search->origin)
        return WALK_INTO;
    bool touches = die_entry(die, &entry) && entry == search->address;
    for (struct die_range range = {0}; !touches && die_next_range(die, &range);)
        touches = search->address >= range.start && search->address <= range.end;
    if (!touches)
        return WALK_INTO;
    search->found->items[1] = *die;
    search->found->count = 2;
    return WALK_STOP;
}

/* The index in the path of the function whose text holds the line, or -1. */
static int choose_holder(struct line_search *search, uint64_t address, struct die_path *path)
{
    int best = -1;
    uint64_t best_line = search->holder_line ? search->holder_line - 1 : 0;
    for (int i = (int)path->count - 1; i >= 0; i--) {
        Dwarf_Die *die = &path->items[i];
        if (!die_is_function(die))
            continue;
        if (best < 0 && is_lambda(die) && !dwarf_hasattr_integrate(die, DW_AT_decl_line) &&
            die_number_or_zero(die, DW_AT_call_line) != search->line)
            return i;
        uint64_t line = starting_line(search, die, best_line);
        best = line ? i : best;
        best_line = MAX(best_line, line);
    }
    if (best >= 0 || !search->holder_line)
        return MAX(best, 0);
    struct copy_search copy = {search->holder.addr, address, path};
    return die_walk(&path->items[0], visit_for_copy, &copy) ? -1 : 1;
}

static void add_candidate(struct line_search *search, const struct line_row *row, const char *file,
                          bool follows_itself)
{
    struct probed_program *program = search->program;
    struct line_candidate candidate = {
        {row->address, NULL, file, row->line}, row, NULL, follows_itself};
    struct die_path path;
    find_scopes(program, row->address, &path);
    if (!path.count || !program_has_code_at(program, row->address))
        return;
    int holder = choose_holder(search, row->address, &path);
    candidate.copy = path.items[MAX(holder, 0)].addr;
    candidate.place.name =
        qualified_name(program, holder < 0 ? &search->holder : &path.items[holder]);
    place_set_scopes(program, &candidate.place, &path, (size_t)MAX(holder, 0));
    if (holder < 0 && candidate.place.scope_count) {
        candidate.place.scopes[0] = search->holder; /* whose variables are nowhere */
        candidate.place.scope_count = 1;
        candidate.place.is_inlined = candidate.is_stray = true;
    }
    search->failed |= !candidate.place.function || !ARRAY_PUSH(&search->candidates, candidate);
}

static void search_rows(struct line_search *search, Dwarf_Die *unit, const char *const *paths)
{
    const struct unit_lines *lines = program_lines(search->program, unit);
    const struct line_row *last = NULL;
    bool has_looked = false;
    for (size_t i = 0; i < lines->rows.count; i++) {
        const struct line_row *row = &lines->rows.items[i], *previous = last;
        if (!row->is_statement)
            continue;
        last = row;
        if (row->file >= lines->table.files.count || !paths[row->file])
            continue;
        if (row->line < search->line)
            search->before = MAX(search->before, row->line);
        if (row->line > search->line && (!search->after || row->line < search->after))
            search->after = row->line;
        if (row->line != search->line)
            continue;
        if (!has_looked) {
            search->holder_line = 0;
            search->is_c = die_is_c(unit);
            die_walk(unit, visit_for_holder, search);
            has_looked = true;
        }
        add_candidate(search, row, paths[row->file],
                      previous && previous->line == row->line && previous->column == row->column);
    }
}

static void search_unit(struct line_search *search, Dwarf_Die *unit)
{
    const struct line_table *table = &program_line_table(search->program, unit)->table;
    AUTO_FREE const char **paths = calloc(table->files.count + 1, sizeof *paths);
    bool has_file = false;
    search->failed |= !paths;
    for (size_t i = 0; paths && i < table->files.count; i++) {
        const char *name = basename(table->files.items[i].name);
        if (!search->has_file)
            suggestion_consider(&search->nearest_file, name);
        if (strcmp(name, basename(search->file)) != 0)
            continue;
        const char *path = line_table_path(table, i, &search->program->arena);
        paths[i] = is_wanted_file(search, path) ? path : NULL;
        has_file |= paths[i] != NULL;
    }
    search->has_file |= has_file;
    if (has_file)
        search_rows(search, unit, paths);
}

/* Only gcc's optimised code marks statements, rather than every return to a line. */
static bool marks_statements(const struct dwarf_function *function)
{
    return function->is_gcc && function->is_optimised;
}

bool row_starts_earlier(const struct dwarf_function *function, const struct line_row *row,
                        const struct line_row *other)
{
    if (marks_statements(function) && row->column != other->column)
        return row->column < other->column;
    return row->address < other->address;
}

enum verdict {
    VERDICT_TAKE,
    VERDICT_LEAVE,
    VERDICT_MAY_MISS, /* it may be a second copy of the statement, or more of the first */
};

/* A statement that gcc copied is taken each time. A macro's many, at one column, are not. */
static enum verdict judge(const struct line_search *search, const struct line_candidate *candidate)
{
    const struct dwarf_function *function = candidate->place.function;
    const struct line_candidate *first = candidate;
    bool is_macro = false;
    for (size_t i = 0; i < search->candidates.count; i++) {
        const struct line_candidate *other = &search->candidates.items[i];
        bool is_same_copy = other->copy == candidate->copy;
        if (other < candidate && other->row->address == candidate->row->address &&
            (!is_same_copy || other->row->column == candidate->row->column))
            return is_same_copy && !candidate->follows_itself ? VERDICT_MAY_MISS : VERDICT_LEAVE;
        if (candidate->is_stray && !other->is_stray && other->place.function == function)
            return VERDICT_MAY_MISS;
        if (!is_same_copy)
            continue;
        first = row_starts_earlier(function, other->row, first->row) ? other : first;
        is_macro |= other->follows_itself && other->row->column == candidate->row->column;
    }
    if (first == candidate)
        return VERDICT_TAKE;
    if (first->row->column != candidate->row->column ||
        first->row->address == candidate->row->address || !function->is_optimised ||
        candidate->follows_itself)
        return VERDICT_LEAVE;
    return marks_statements(function) && !is_macro && candidate->row->column ? VERDICT_TAKE
                                                                             : VERDICT_MAY_MISS;
}

/* The line of a function's opening, which stands for its entry. */
static uint32_t first_line_of(struct probed_program *program, const struct dwarf_function *function)
{
    Dwarf_Die die = function->die;
    const struct unit_lines *lines = program_lines(program, &die);
    size_t first = lines_first_from(lines, function->entry);
    return first < lines->rows.count ? lines->rows.items[first].line : 0;
}

static struct error *no_code(struct line_search *search)
{
    struct probed_program *program = search->program;
    if (!program->units.count)
        return error_usage("cannot find %s:%u\n%s", search->file, search->line,
                           program_debug_hint(program));
    if (!search->has_file)
        return suggestion_add_to(&search->nearest_file,
                                 error_usage("no code in %s comes from a file '%s'",
                                             program->binary.path, search->file));
    struct error *error = error_usage("no statement starts at %s:%u", search->file, search->line);
    if (search->before && search->after)
        return error_hint(error, "the nearest are at lines %u and %u", search->before,
                          search->after);
    if (search->before || search->after)
        return error_hint(error, "the nearest is at line %u", search->before + search->after);
    return error;
}

struct error *find_line(struct probed_program *program, const struct probe_spec *spec,
                        struct probe_places *places)
{
    struct line_search search = {program, spec->file, spec->line,
                                 .nearest_file = {basename(spec->file)}};
    for (size_t i = 0; i < program->units.count; i++)
        search_unit(&search, &program->units.items[i]);
    AUTO_FREE struct line_candidate *candidates = search.candidates.items;
    if (search.candidates.count > 4 * PLAN_SITES_MAX)
        return error_usage("the probe is too large: '%s' is at more than %d places", spec->place,
                           PLAN_SITES_MAX);
    for (size_t i = 0; i < search.candidates.count; i++) {
        struct probe_place *place = &candidates[i].place;
        enum verdict verdict = judge(&search, &candidates[i]);
        place->is_line = true;
        place->is_entry = !place->is_inlined && place->address == place->function->entry &&
                          place->line <= first_line_of(program, place->function);
        if (verdict == VERDICT_TAKE)
            search.failed |= !ARRAY_PUSH(&places->list, *place);
        else if (verdict == VERDICT_MAY_MISS)
            places->note = "the compiler copied, split or merged the line's code, so it may run "
                           "more often than it is seen";
    }
    if (search.failed)
        return error_no_memory();
    return places->list.count ? NULL : no_code(&search);
}
