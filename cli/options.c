#include "cli/options.h"

#include "lib/base/console.h"
#include "lib/base/units.h"

#include <argp.h>
#include <assert.h>
#include <string.h>

/* argp takes smaller keys as letters. */
enum {
    FIRST_KEY = 0x100
};

struct row {
    const char *name; /* NULL for a heading */
    const char *value_name;
    const char *help;
    void *value;
    bool (*set)(const struct row *row, const char *text, struct error *error);
    option_parser custom;
    int64_t least_integer;
    int64_t most_integer;
    double least;
    double most;
    bool adds;
    bool given;
    const char *text; /* as it was first given */
};

struct options {
    struct command_help help;
    ARRAY_OF(struct row) rows;
    struct text_list arguments;
    bool refuses_repeats;
    bool wants_help;
};

struct options *options_create(const struct command_help *help)
{
    struct options *options = MEMORY_NEW(struct options, 1);
    options->help = *help;
    return options;
}

void options_destroy(struct options *options)
{
    free(options->rows.items);
    text_list_free(&options->arguments);
    free(options);
}

static bool set_flag(const struct row *row, const char *text UNUSED, struct error *error UNUSED)
{
    *(bool *)row->value = true;
    return true;
}

static bool set_text(const struct row *row, const char *text, struct error *error UNUSED)
{
    *(const char **)row->value = text;
    return true;
}

static bool add_text(const struct row *row, const char *text, struct error *error UNUSED)
{
    text_list_add(row->value, "%s", text);
    return true;
}

static bool set_int64(const struct row *row, const char *text, struct error *error)
{
    return units_parse_integer(text, row->least_integer, row->most_integer, row->value, error);
}

static bool set_int32(const struct row *row, const char *text, struct error *error)
{
    int64_t value = 0;
    if (!units_parse_integer(text, row->least_integer, row->most_integer, &value, error)) {
        return false;
    }
    *(int32_t *)row->value = (int32_t)value;
    return true;
}

static bool set_number(const struct row *row, const char *text, struct error *error)
{
    return units_parse_number(text, row->least, row->most, row->value, error);
}

static bool set_fraction(const struct row *row, const char *text, struct error *error)
{
    return units_parse_fraction(text, row->value, error);
}

static bool set_duration(const struct row *row, const char *text, struct error *error)
{
    return units_parse_duration(text, row->value, error);
}

static bool set_custom(const struct row *row, const char *text, struct error *error)
{
    return row->custom(text, row->value, error);
}

static void add(struct options *options, struct row row)
{
    *ARRAY_ADD(&options->rows) = row;
}

void options_heading(struct options *options, const char *heading)
{
    add(options, (struct row){.help = heading});
}

void options_flag(struct options *options, const char *name, bool *value, const char *help)
{
    add(options, (struct row){name, NULL, help, value, set_flag});
}

void options_text(struct options *options, const char *name, const char *value_name,
                  const char **value, const char *help)
{
    add(options, (struct row){name, value_name, help, value, set_text});
}

void options_texts(struct options *options, const char *name, const char *value_name,
                   struct text_list *values, const char *help)
{
    add(options, (struct row){name, value_name, help, values, add_text, .adds = true});
}

void options_int32(struct options *options, const char *name, int32_t least, int32_t most,
                   int32_t *value, const char *help)
{
    add(options, (struct row){name, "N", help, value, set_int32, NULL, least, most});
}

void options_int64(struct options *options, const char *name, int64_t least, int64_t most,
                   int64_t *value, const char *help)
{
    add(options, (struct row){name, "N", help, value, set_int64, NULL, least, most});
}

void options_number(struct options *options, const char *name, const char *value_name, double least,
                    double most, double *value, const char *help)
{
    add(options,
        (struct row){name, value_name, help, value, set_number, .least = least, .most = most});
}

void options_fraction(struct options *options, const char *name, double *value, const char *help)
{
    add(options, (struct row){name, "SHARE", help, value, set_fraction});
}

void options_duration(struct options *options, const char *name, int64_t *value_ns,
                      const char *help)
{
    add(options, (struct row){name, "T", help, value_ns, set_duration});
}

void options_custom(struct options *options, const char *name, const char *value_name,
                    option_parser parse, void *value, const char *help)
{
    add(options, (struct row){name, value_name, help, value, set_custom, parse, .adds = true});
}

void options_custom_once(struct options *options, const char *name, const char *value_name,
                         option_parser parse, void *value, const char *help)
{
    add(options, (struct row){name, value_name, help, value, set_custom, parse});
}

void options_refuse_repeats(struct options *options)
{
    options->refuses_repeats = true;
}

enum status options_refuse(const struct options *options, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    console_error("%s", buffer_text(&message));
    console_line("See weir %s --help.", options->help.name);
    buffer_free(&message);
    return STATUS_USAGE;
}

static const struct row *find_row(const struct options *options, const char *name)
{
    for (size_t i = 0; i < options->rows.count; i++) {
        if (text_equal(options->rows.items[i].name, name)) {
            return &options->rows.items[i];
        }
    }
    return NULL;
}

static void refuse_unknown(const struct options *options, const char *word)
{
    ARRAY_OF(const char *) names = {0};
    for (size_t i = 0; i < options->rows.count; i++) {
        if (options->rows.items[i].name != NULL) {
            *ARRAY_ADD(&names) = options->rows.items[i].name;
        }
    }
    const char *nearest = text_nearest(word + strspn(word, "-"), names.items, names.count);
    if (nearest != NULL) {
        options_refuse(options, "%s has no option %s; did you mean --%s?", options->help.name, word,
                       nearest);
    } else {
        options_refuse(options, "%s has no option %s", options->help.name, word);
    }
    free(names.items);
}

/* argp would take any unique start of a name, which a later option could make ambiguous, and would
 * swallow the next option as the value of one whose variable was unset. Both are refused here. */
static bool check_names(struct options *options, int argc, char **argv)
{
    bool known = true;
    for (int i = 1; known && i < argc && !text_equal(argv[i], "--"); i++) {
        if (text_equal(argv[i], "--help") || text_equal(argv[i], "-h")) {
            options->wants_help = true;
            return true;
        }
        if (argv[i][0] != '-' || argv[i][1] == '\0') {
            continue;
        }
        char *word = text_copy_bytes(argv[i], strcspn(argv[i], "="));
        bool has_value = !text_equal(word, argv[i]);
        const struct row *row = word[1] == '-' ? find_row(options, word + 2) : NULL;
        if (row == NULL) {
            refuse_unknown(options, word);
            known = false;
        } else if (row->value_name == NULL && has_value) {
            options_refuse(options, "%s takes no value", word);
            known = false;
        } else if (row->value_name != NULL && !has_value &&
                   (++i == argc || text_starts_with(argv[i], "--"))) {
            options_refuse(options, "%s needs a value: %s %s", word, word, row->value_name);
            known = false;
        }
        free(word);
    }
    return known;
}

static error_t take_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == ARGP_KEY_ARG) {
        text_list_add(&options->arguments, "%s", text);
        return 0;
    }
    if (key < FIRST_KEY || (size_t)(key - FIRST_KEY) >= options->rows.count) {
        return ARGP_ERR_UNKNOWN;
    }
    struct row *row = &options->rows.items[key - FIRST_KEY];
    struct error error;
    if (options->refuses_repeats && row->given && !row->adds && !text_equal(text, row->text)) {
        options_refuse(options, "--%s is given twice; give it once", row->name);
        return EINVAL;
    }
    row->given = true;
    row->text = text;
    if (!row->set(row, text, &error)) {
        options_refuse(options, "--%s: %s", row->name, error.message);
        return EINVAL;
    }
    return 0;
}

/* argp sorts a group by name; a group for each row keeps the order in which they were added. */
static struct argp_option *argp_table(const struct options *options, struct text_list *headings)
{
    struct argp_option *table = MEMORY_NEW(struct argp_option, options->rows.count + 1);
    for (size_t i = 0; i < options->rows.count; i++) {
        const struct row *row = &options->rows.items[i];
        int group = (int)i + 1;
        if (row->name != NULL) {
            table[i] = (struct argp_option){row->name, FIRST_KEY + (int)i, row->value_name,
                                            .doc = row->help, .group = group};
        } else {
            text_list_add(headings, "%s%s:", i > 0 ? "\n" : "", row->help);
            table[i] = (struct argp_option){.doc = headings->items[headings->count - 1], group};
        }
    }
    return table;
}

static void print_help(const struct options *options, const struct argp *parser)
{
    char *name = text_format("weir %s", options->help.name);
    setenv("ARGP_HELP_FMT", "rmargin=100,long-opt-col=2,opt-doc-col=30,header-col=0", 0);
    printf("Example: %s\n\n", options->help.example);
    argp_help(parser, stdout, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC | ARGP_HELP_LONG, name);
    free(name);
}

bool options_parse(struct options *options, int argc, char **argv, enum status *status)
{
    struct text_list headings = {0};
    struct argp_option *table = argp_table(options, &headings);
    struct argp parser = {table, take_option, options->help.arguments, options->help.summary};
    bool parsed = check_names(options, argc, argv);
    if (options->wants_help) {
        print_help(options, &parser);
        parsed = false;
    } else if (parsed) {
        unsigned flags = ARGP_NO_EXIT | ARGP_NO_HELP | ARGP_IN_ORDER;
        parsed = argp_parse(&parser, argc, argv, flags, NULL, options) == 0;
    }
    *status = parsed || options->wants_help ? STATUS_PASSED : STATUS_USAGE;
    text_list_free(&headings);
    free(table);
    return parsed;
}

const struct text_list *options_arguments(const struct options *options)
{
    return &options->arguments;
}

bool options_given(const struct options *options, const char *name)
{
    const struct row *row = find_row(options, name);
    assert(row != NULL);
    return row->given;
}
