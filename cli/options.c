#include "cli/options.h"

#include "cli/config_file.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/units.h"

#include <argp.h>
#include <assert.h>
#include <float.h>
#include <string.h>

/* argp takes smaller keys as letters. */
enum {
    FIRST_KEY = 0x100
};

struct row {
    const char *name; /* NULL for a heading */
    const char *value_name;
    const char *summary;
    void *value;
    bool (*set)(const struct row *row, const char *text, struct error *error);
    option_parser custom;
    int64_t min_integer;
    int64_t max_integer;
    double min;
    double max;
    bool adds;
    bool overrides;     /* though it adds, the command line replaces a --config file */
    bool is_typed;      /* on the command line */
    struct buffer help; /* the summary, and the default */
    option_writer write;
    struct text_list given; /* its values; "" for a flag */
};

struct options {
    struct command_help help;
    ARRAY_OF(struct row) rows;
    struct text_list arguments;
    bool wants_help;
    const char *config_path;
    struct config_file config; /* which values may point into */
};

struct options *options_create(const struct command_help *help)
{
    struct options *options = MEMORY_NEW(struct options, 1);
    options->help = *help;
    return options;
}

void options_destroy(struct options *options)
{
    for (size_t i = 0; i < options->rows.count; i++) {
        buffer_free(&options->rows.items[i].help);
        text_list_free(&options->rows.items[i].given);
    }
    free(options->rows.items);
    config_file_free(&options->config);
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
    return units_parse_integer(text, row->min_integer, row->max_integer, row->value, error);
}

static bool set_int32(const struct row *row, const char *text, struct error *error)
{
    int64_t value = 0;
    if (!units_parse_integer(text, row->min_integer, row->max_integer, &value, error)) {
        return false;
    }
    *(int32_t *)row->value = (int32_t)value;
    return true;
}

static bool set_number(const struct row *row, const char *text, struct error *error)
{
    return units_parse_number(text, row->min, row->max, row->value, error);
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

static void write_word(struct buffer *line, const char *text, const void *value UNUSED)
{
    text_append_shell_word(line, text);
}

static void add(struct options *options, struct row row)
{
    row.write = write_word;
    buffer_append_text(&row.help, row.summary);
    *ARRAY_ADD(&options->rows) = row;
}

static struct row *last_row(struct options *options)
{
    return &options->rows.items[options->rows.count - 1];
}

void options_extend_help(struct options *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&last_row(options)->help, format, arguments);
    va_end(arguments);
}

void options_write_with(struct options *options, option_writer write)
{
    last_row(options)->write = write;
}

static bool takes_default(struct options *options)
{
    return strstr(last_row(options)->summary, "(default") == NULL;
}

static void add_default(struct options *options, double value, double min, const char *unit)
{
    if (value >= min && takes_default(options)) {
        options_extend_help(options, " (default %.10g%s)", value, unit);
    }
}

void options_heading(struct options *options, const char *heading)
{
    add(options, (struct row){.summary = heading});
    options_extend_help(options, ":");
}

void options_flag(struct options *options, const char *name, bool *value, const char *help)
{
    add(options, (struct row){name, NULL, help, value, set_flag});
}

void options_text(struct options *options, const char *name, const char *value_name,
                  const char **value, const char *help)
{
    add(options, (struct row){name, value_name, help, value, set_text});
    if (*value != NULL && takes_default(options)) {
        options_extend_help(options, " (default %s)", *value);
    }
}

void options_texts(struct options *options, const char *name, const char *value_name,
                   struct text_list *values, const char *help)
{
    add(options, (struct row){name, value_name, help, values, add_text, .adds = true});
}

void options_int32(struct options *options, const char *name, int32_t min, int32_t max,
                   int32_t *value, const char *help)
{
    add(options, (struct row){name, "N", help, value, set_int32, NULL, min, max});
    add_default(options, *value, min, "");
}

void options_int64(struct options *options, const char *name, int64_t min, int64_t max,
                   int64_t *value, const char *help)
{
    add(options, (struct row){name, "N", help, value, set_int64, NULL, min, max});
    add_default(options, (double)*value, (double)min, "");
}

void options_number(struct options *options, const char *name, const char *value_name, double min,
                    double max, double *value, const char *help)
{
    add(options, (struct row){name, value_name, help, value, set_number, .min = min, .max = max});
    add_default(options, *value, min, "");
}

void options_fraction(struct options *options, const char *name, double *value, const char *help)
{
    add(options, (struct row){name, "SHARE", help, value, set_fraction});
    add_default(options, *value * 100, 0, "%");
}

void options_duration(struct options *options, const char *name, int64_t *value_ns,
                      const char *help)
{
    add(options, (struct row){name, "T", help, value_ns, set_duration});
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"h", 3600 * NS_PER_S}, {"m", 60 * NS_PER_S}, {"s", NS_PER_S}, {"ms", NS_PER_MS}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && *value_ns % units[unit].ns != 0) {
        unit++;
    }
    add_default(options, (double)*value_ns / (double)units[unit].ns, DBL_MIN, units[unit].name);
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

static struct row *find_row(const struct options *options, const char *name)
{
    for (size_t i = 0; i < options->rows.count; i++) {
        if (text_equal(options->rows.items[i].name, name)) {
            return &options->rows.items[i];
        }
    }
    return NULL;
}

void options_redeclare(struct options *options, const char *name, const char *value_name,
                       option_parser parse, void *value, const char *help)
{
    struct row *row = find_row(options, name);
    buffer_free(&row->help);
    *row = (struct row){name,         value_name,        help,
                        value,        set_custom,        parse,
                        .adds = true, .overrides = true, .write = write_word};
    buffer_append_text(&row->help, help);
}

/* `place` is "", or that of a line of a file. */
static void refuse_unknown(const struct options *options, const char *place, const char *word)
{
    ARRAY_OF(const char *) names = {0};
    for (size_t i = 0; i < options->rows.count; i++) {
        if (options->rows.items[i].name != NULL) {
            *ARRAY_ADD(&names) = options->rows.items[i].name;
        }
    }
    const char *nearest = text_nearest(word + strspn(word, "-"), names.items, names.count);
    if (nearest != NULL) {
        options_refuse(options, "%s%s has no option %s; did you mean --%s?", place,
                       options->help.name, word, nearest);
    } else {
        options_refuse(options, "%s%s has no option %s", place, options->help.name, word);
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
            refuse_unknown(options, "", word);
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

static bool take_value(const struct options *options, const char *place, struct row *row,
                       const char *text)
{
    struct error error;
    const char *value = text != NULL ? text : "";
    if (row->given.count == 0 || row->adds) {
        text_list_add(&row->given, "%s", value);
    } else if (!text_list_has(&row->given, value)) {
        options_refuse(options, "%s--%s is given twice; give it once", place, row->name);
        return false;
    }
    if (!row->set(row, text, &error)) {
        options_refuse(options, "%s--%s: %s", place, row->name, error.message);
        return false;
    }
    return true;
}

static bool take_config_option(struct options *options, const char *place,
                               const struct config_line *line)
{
    struct row *row = find_row(options, line->name);
    if (row == NULL) {
        refuse_unknown(options, place, line->name);
        return false;
    }
    bool is_flag = row->value_name == NULL;
    bool is_off = is_flag && line->value != NULL && strcasecmp(line->value, "false") == 0;
    if (row->value == &options->config_path) {
        options_refuse(options, "%sa --config file cannot name another", place);
    } else if (is_flag && line->value != NULL && !is_off && strcasecmp(line->value, "true") != 0) {
        options_refuse(options, "%s--%s takes no value", place, row->name);
    } else if (!is_flag && line->value == NULL) {
        options_refuse(options, "%s--%s needs a value: %s", place, row->name, row->value_name);
    } else {
        return is_off || (row->is_typed && (!row->adds || row->overrides)) ||
               take_value(options, place, row, is_flag ? NULL : line->value);
    }
    return false;
}

/* The command line comes first, and a target that it names replaces the file's. */
static bool take_config(struct options *options)
{
    struct error error;
    if (!config_file_read(options->config_path, &options->config, &error)) {
        options_refuse(options, "--config: %s", error.message);
        return false;
    }
    static const char *const targets[] = {"demo", "launch"};
    bool has_target = options->arguments.count > 0;
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        const struct row *row = find_row(options, targets[i]);
        has_target |= row != NULL && row->is_typed;
    }
    bool taken = true;
    for (size_t i = 0; taken && i < options->config.lines.count; i++) {
        const struct config_line *line = &options->config.lines.items[i];
        bool is_argument =
            line->name == NULL || (text_equal(line->name, "url") && line->value != NULL);
        if (has_target && (is_argument || text_equal(line->name, targets[0]) ||
                           text_equal(line->name, targets[1]))) {
            continue;
        }
        char *place = text_format("%s, line %d: ", options->config_path, line->number);
        if (is_argument) {
            text_list_add(&options->arguments, "%s", line->value);
        } else {
            taken = take_config_option(options, place, line);
        }
        free(place);
    }
    return taken;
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
    row->is_typed = true;
    return take_value(options, "", row, text) ? 0 : EINVAL;
}

/* argp sorts a group by name; a group for each row keeps the order in which they were added. */
static struct argp_option *argp_table(const struct options *options)
{
    struct argp_option *table = MEMORY_NEW(struct argp_option, options->rows.count + 1);
    for (size_t i = 0; i < options->rows.count; i++) {
        const struct row *row = &options->rows.items[i];
        table[i] = (struct argp_option){row->name, row->name != NULL ? FIRST_KEY + (int)i : 0,
                                        row->value_name, .doc = row->help.data, (int)i + 1};
    }
    return table;
}

/* argp puts an empty line before each group, and so before each option. Those are left out. */
static void print_help(const struct options *options, const struct argp *parser)
{
    char *name = text_format("weir %s", options->help.name);
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream == NULL) {
        abort(); /* only memory can have run out */
    }
    setenv("ARGP_HELP_FMT", "rmargin=100,long-opt-col=2,opt-doc-col=29,header-col=0", 0);
    argp_help(parser, stream, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC | ARGP_HELP_LONG, name);
    fclose(stream);
    printf("Example: %s\n\n", options->help.example);
    for (const char *at = text; *at != '\0'; at++) {
        if (!text_starts_with(at, "\n\n ")) {
            putchar(*at);
        }
    }
    free(text);
    free(name);
}

bool options_parse(struct options *options, int argc, char **argv, enum status *status)
{
    options_heading(options, "Options from a file");
    options_text(options, "config", "FILE", &options->config_path,
                 "One option to a line; the command line overrides them");
    options_write_with(options, NULL);
    struct argp_option *table = argp_table(options);
    struct argp parser = {table, take_option, options->help.arguments, options->help.summary};
    bool parsed = check_names(options, argc, argv);
    if (options->wants_help) {
        print_help(options, &parser);
        parsed = false;
    } else if (parsed) {
        unsigned flags = ARGP_NO_EXIT | ARGP_NO_HELP | ARGP_IN_ORDER;
        parsed = argp_parse(&parser, argc, argv, flags, NULL, options) == 0 &&
                 (options->config_path == NULL || take_config(options));
    }
    *status = parsed || options->wants_help ? STATUS_PASSED : STATUS_USAGE;
    free(table);
    return parsed;
}

const struct text_list *options_arguments(const struct options *options)
{
    return &options->arguments;
}

const char *options_config_path(const struct options *options)
{
    return options->config_path;
}

bool options_given(const struct options *options, const char *name)
{
    const struct row *row = find_row(options, name);
    assert(row != NULL);
    return row->given.count > 0;
}

const char *options_given_between(const struct options *options, const char *first, const char *end)
{
    const struct row *row = find_row(options, first);
    const struct row *last = find_row(options, end);
    assert(row != NULL && last != NULL);
    while (row < last && row->given.count == 0) {
        row++;
    }
    return row < last ? row->name : NULL;
}

void options_append_given(const struct options *options, struct buffer *line)
{
    for (size_t i = 0; i < options->rows.count; i++) {
        const struct row *row = &options->rows.items[i];
        for (size_t j = 0; row->write != NULL && j < row->given.count; j++) {
            buffer_printf(line, " --%s", row->name);
            if (row->value_name != NULL) {
                buffer_append_char(line, ' ');
                row->write(line, row->given.items[j], row->value);
            }
        }
    }
}
