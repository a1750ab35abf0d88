/*
 * A flame graph as SVG, or as folded lines. Both are written during a walk of the profile, so no
 * tree is kept. For the SVG, earlier walks find its height, and the least width that keeps the
 * frames few enough for a browser.
 */
#include "output/flame/graph.h"

#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/put.h"
#include "base/units.h"
#include "output/flame/flame_assets.h"

enum {
    WRITE_SIZE = 64 << 10,
    PAGE_WIDTH = 1200, /* until the script fits it to the window */
    ROW_HEIGHT = 17,
    HEADER_HEIGHT = 84,
    FOOTER_HEIGHT = 34,
    FRAMES_MAX = 30000, /* browsers crawl beyond this, so the narrowest are left out */
};

#define MARGIN_PERCENT 1.0

static struct error *send(struct buffer *out, const struct flame_options *options, size_t least)
{
    if (out->failed)
        return error_no_memory();
    if (out->size < least)
        return NULL;
    size_t size = out->size;
    out->size = 0;
    return options->write(options->context, out->data, size);
}

static void put_folded_name(struct buffer *out, const struct profile_symbol *symbol)
{
    size_t start = out->size;
    buffer_append_text(out, symbol->is_approximate ? "~" : "");
    buffer_append_text(out, symbol->name);
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == ';')
            out->data[i] = ':';
    if (symbol->kind == SYMBOL_KERNEL)
        PUT_LITERAL(out, "_[k]");
}

static void put_folded_count(struct buffer *out, uint64_t weight, bool off_cpu)
{
    put_char(out, ' ');
    put_unsigned(out, off_cpu ? weight / MICROSECOND + (weight % MICROSECOND >= 500) : weight);
}

struct error *flame_write_folded(const struct stack_profile *profile,
                                 const struct flame_options *options)
{
    AUTO_BUFFER struct buffer out = {0};
    CLEANUP(profile_walk_deinit) struct profile_walk walk = {profile};
    for (const struct profile_node *node; (node = profile_next(&walk, false));) {
        if (!node->self[SIDE_MAIN] && !node->self[SIDE_BASELINE])
            continue;
        for (uint32_t depth = 1; depth <= node->depth; depth++) {
            if (depth > 1)
                put_char(&out, ';');
            put_folded_name(&out, walk.trail.items[depth].symbol);
        }
        if (options->compares)
            put_folded_count(&out, node->self[SIDE_BASELINE], options->off_cpu);
        put_folded_count(&out, node->self[SIDE_MAIN], options->off_cpu);
        put_char(&out, '\n');
        TRY(send(&out, options, WRITE_SIZE));
    }
    return walk.failed ? error_no_memory() : send(&out, options, 1);
}

struct flame_drawing {
    const struct stack_profile *profile;
    const struct flame_options *options;
    double narrowest;      /* frames below this width are left out */
    double largest_change; /* of a frame's share, in a comparison */
    size_t left_out;
    uint32_t height;
};

static double share(const struct flame_drawing *drawing, const uint64_t *weights, int side)
{
    uint64_t whole = drawing->profile->weights[side];
    return whole ? (double)weights[side] / (double)whole : 0;
}

/* In a comparison it is the mean of the two shares, so that what has vanished still shows. */
static double width_of(const struct flame_drawing *drawing, const uint64_t *weights)
{
    double width = share(drawing, weights, SIDE_MAIN);
    return drawing->options->compares ? (width + share(drawing, weights, SIDE_BASELINE)) / 2
                                      : width;
}

static double change_of(const struct flame_drawing *drawing, const struct profile_node *node)
{
    return share(drawing, node->total, SIDE_MAIN) - share(drawing, node->total, SIDE_BASELINE);
}

/* The next node that is wide enough to draw. */
static const struct profile_node *next_drawn(const struct flame_drawing *drawing,
                                             struct profile_walk *walk)
{
    const struct profile_node *node = profile_next(walk, false);
    while (node && width_of(drawing, node->total) < drawing->narrowest)
        node = profile_next(walk, true);
    return node;
}

/* How many frames would be drawn, counting no further than `most`. */
static size_t survey(struct flame_drawing *drawing, size_t most)
{
    CLEANUP(profile_walk_deinit) struct profile_walk walk = {drawing->profile};
    size_t count = 0;
    uint32_t depth = 0;
    for (const struct profile_node *node; count <= most && (node = next_drawn(drawing, &walk));) {
        count += node->depth > 0;
        depth = MAX(depth, node->depth);
        drawing->largest_change = MAX(drawing->largest_change, fabs(change_of(drawing, node)));
    }
    drawing->height = HEADER_HEIGHT + (depth + 1) * ROW_HEIGHT + FOOTER_HEIGHT;
    return count;
}

static void plan_drawing(struct flame_drawing *drawing)
{
    size_t all = survey(drawing, SIZE_MAX), drawn = all;
    while (drawn > FRAMES_MAX) {
        drawing->narrowest = MAX(drawing->narrowest * 1.5, 1e-7);
        drawn = survey(drawing, FRAMES_MAX);
    }
    drawing->left_out = all - drawn;
}

static void put_colour(struct buffer *out, const struct flame_drawing *drawing,
                       const struct profile_node *node)
{
    /* A name picks its place between two colours, and so keeps its colour from graph to graph. */
    static const uint8_t ranges[][2][3] = {
        {{0xf2, 0x8b, 0x50}, {0xfa, 0xd4, 0x62}}, /* on the CPU */
        {{0x7f, 0xb2, 0xec}, {0xb4, 0xdc, 0xf5}}, /* off it */
        {{0x7c, 0xc4, 0x8a}, {0xb5, 0xe0, 0xa0}}, /* the kernel */
        {{0xc4, 0xc8, 0xd0}, {0xd8, 0xdb, 0xe0}}, /* threads and the root */
        {{0xa8, 0xa0, 0x98}, {0xa8, 0xa0, 0x98}}, /* missing frames */
        {{0xe6, 0xe6, 0xe6}, {0xf2, 0x6b, 0x5e}}, /* grown */
        {{0xe6, 0xe6, 0xe6}, {0x5e, 0x9c, 0xf2}}, /* shrunk */
    };
    const char *name = node->symbol ? node->symbol->name : "";
    enum symbol_kind kind = node->symbol ? node->symbol->kind : SYMBOL_THREAD;
    double blend = (double)(XXH64(name, strlen(name), 0) & 255) / 255;
    size_t range = kind == SYMBOL_USER     ? drawing->options->off_cpu
                   : kind == SYMBOL_KERNEL ? 2
                   : kind == SYMBOL_THREAD ? 3
                                           : 4;
    if (drawing->options->compares) {
        /* With a floor, so that the noise between two like runs stays pale. */
        blend = fabs(change_of(drawing, node)) / MAX(drawing->largest_change, 0.05);
        range = change_of(drawing, node) > 0 ? 5 : 6;
    }
    uint8_t colour[3];
    for (int i = 0; i < 3; i++)
        colour[i] = (uint8_t)(ranges[range][0][i] * (1 - blend) + ranges[range][1][i] * blend);
    put_char(out, '#');
    put_hex_bytes(out, colour, sizeof colour);
}

static void put_weight(struct buffer *out, const struct flame_drawing *drawing,
                       const struct profile_node *node, int side)
{
    uint64_t weight = node->total[side];
    enum flame_unit unit = drawing->options->unit;
    if (unit == FLAME_NANOSECONDS)
        put_duration(out, weight);
    else if (unit == FLAME_AMOUNT)
        buffer_append_text(out, format_count(weight).text);
    else
        buffer_printf(out, "%s %s%s", format_count(weight).text,
                      unit == FLAME_EVENTS ? "event" : "sample", weight == 1 ? "" : "s");
    buffer_printf(out, ", %.2f%%", 100 * share(drawing, node->total, side));
}

static void put_label(struct buffer *out, const struct profile_symbol *symbol)
{
    buffer_append_text(out, symbol && symbol->is_approximate ? "~" : "");
    escape_xml(out, symbol ? symbol->name : "all");
    if (symbol && symbol->kind == SYMBOL_KERNEL)
        PUT_LITERAL(out, "_[k]");
}

/* Each frame is a viewport of its own, which cuts its label to size at any zoom. */
static void put_frame(struct buffer *out, const struct flame_drawing *drawing,
                      const struct profile_node *node)
{
    double start = width_of(drawing, node->before), width = width_of(drawing, node->total);
    double span = 100 - 2 * MARGIN_PERCENT;
    buffer_printf(out,
                  "<svg x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" "
                  "data-place=\"%u %.10g %.10g\"><title>",
                  MARGIN_PERCENT + span * start,
                  drawing->height - FOOTER_HEIGHT - (node->depth + 1) * ROW_HEIGHT, span * width,
                  ROW_HEIGHT - 1, node->depth, start, width);
    put_label(out, node->symbol);
    PUT_LITERAL(out, " (");
    put_weight(out, drawing, node, SIDE_MAIN);
    if (drawing->options->compares) {
        PUT_LITERAL(out, "; was ");
        put_weight(out, drawing, node, SIDE_BASELINE);
        buffer_printf(out, "; %+.2f points", 100 * change_of(drawing, node));
    }
    PUT_LITERAL(out, ")</title><rect width=\"100%\" height=\"100%\" fill=\"");
    put_colour(out, drawing, node);
    PUT_LITERAL(out, "\"/><text x=\"4\" y=\"12\">");
    put_label(out, node->symbol);
    PUT_LITERAL(out, "</text></svg>\n");
}

static void put_unsafe_text(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer safe = {0};
    escape_terminal_text(&safe, text);
    escape_xml(out, buffer_text(&safe));
    out->failed |= safe.failed;
}

static void put_header(struct buffer *out, const struct flame_drawing *drawing)
{
    const struct flame_options *options = drawing->options;
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
                  "<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                  "<text id=\"heading\" x=\"1%%\" y=\"26\">",
                  PAGE_WIDTH, drawing->height, FLAME_STYLE);
    put_unsafe_text(out, options->title);
    PUT_LITERAL(out, "</text>\n<text class=\"note\" x=\"1%\" y=\"46\">");
    put_unsafe_text(out, options->subtitle);
    if (drawing->left_out)
        buffer_printf(out, "; %s frames below %.2g%% are not drawn",
                      format_count(drawing->left_out).text, 100 * drawing->narrowest);
    buffer_printf(out,
                  "</text>\n<text id=\"details\" x=\"1%%\" y=\"%u\">%s</text>\n<g id=\"frames\">\n",
                  drawing->height - FOOTER_HEIGHT / 3,
                  options->compares ? "Red has a larger share than in the baseline, blue a smaller."
                                    : "Green is the kernel.");
}

struct error *flame_write_svg(const struct stack_profile *profile,
                              const struct flame_options *options)
{
    AUTO_BUFFER struct buffer out = {0};
    CLEANUP(profile_walk_deinit) struct profile_walk walk = {profile};
    struct flame_drawing drawing = {profile, options};
    plan_drawing(&drawing);
    put_header(&out, &drawing);
    for (const struct profile_node *node; (node = next_drawn(&drawing, &walk));) {
        put_frame(&out, &drawing, node);
        TRY(send(&out, options, WRITE_SIZE));
    }
    buffer_printf(&out, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", FLAME_SCRIPT);
    return walk.failed ? error_no_memory() : send(&out, options, 1);
}
