#include "bench/workload/csv_columns.h"

#include "lib/client/budget.h"

#include <ctype.h>
#include <string.h>

/* "Top K" is top_k. */
static char *member_name(const char *text, size_t length)
{
    char *name = text_copy_bytes(text, length);
    for (char *at = name; *at != '\0'; at++) {
        *at = (char)(*at == ' ' || *at == '-' ? '_' : tolower((unsigned char)*at));
    }
    return name;
}

/* A cell has no type, so it is taken as JSON where it is that, or would be but for how spreadsheets
 * write TRUE and 0,5. A comma before three digits may part thousands, and is left alone. */
static cJSON *cell_value(const char *name, const char *text, size_t length)
{
    if (text_starts_with(name, "system") || text_equal(name, "user") || text_equal(name, "model") ||
        (text_equal(name, "stop") && text[0] != '[')) {
        return json_create_bytes(text, length);
    }
    char *json = text_copy_bytes(text, length);
    char *comma = json + strspn(json, "-0123456789");
    if (*comma == ',' && (strlen(comma + 1) != 3 || json[0] == '0')) {
        *comma = '.';
    }
    bool is_true = strcasecmp(json, "true") == 0;
    cJSON *value = is_true || strcasecmp(json, "false") == 0
                       ? cJSON_CreateBool(is_true)
                       : budget_parse_json(json, length, &(bool){false}, &(struct error){0});
    free(json);
    return value != NULL ? value : json_create_bytes(text, length);
}

void csv_columns_add(struct csv_columns *columns, const char *heading, size_t length)
{
    *ARRAY_ADD(&columns->all) = (struct csv_column){member_name(heading, length)};
}

void csv_columns_free(struct csv_columns *columns)
{
    for (size_t i = 0; i < columns->all.count; i++) {
        free(columns->all.items[i].name);
    }
    free(columns->all.items);
    *columns = (struct csv_columns){0};
}

void csv_columns_take(struct csv_columns *columns, size_t position, const char *text, size_t length,
                      int64_t line, cJSON *row)
{
    if (position >= columns->all.count || columns->all.items[position].name[0] == '\0' ||
        length == 0) {
        return;
    }
    struct csv_column *column = &columns->all.items[position];
    cJSON *value = cell_value(column->name, text, length);
    column->numbers += cJSON_IsNumber(value) || cJSON_IsBool(value);
    if (cJSON_IsString(value) && column->texts++ == 0) {
        column->first_text_line = line;
    }
    json_set(row, column->name, value);
}

/* By its name where that is a common option's, and else by most of its cells. */
static bool holds_numbers(const struct csv_column *column)
{
    static const char *const names[] = {"temperature",  "top_p",      "top_k",      "min_p",
                                        "seed",         "n",          "min_tokens", "logprobs",
                                        "top_logprobs", "ignore_eos", NULL};
    return dataset_is_among(column->name, names) || text_ends_with(column->name, "_penalty") ||
           column->numbers >= column->texts;
}

bool csv_columns_check(const struct csv_columns *columns, const struct dataset *dataset,
                       int64_t *line, struct error *error)
{
    for (size_t i = 0; i < dataset->members.count; i++) {
        const struct dataset_member *member = &dataset->members.items[i];
        for (size_t j = 0; member->handling == MEMBER_IS_SENT && j < columns->all.count; j++) {
            const struct csv_column *column = &columns->all.items[j];
            if (column->texts > 0 && text_equal(column->name, member->name) &&
                holds_numbers(column)) {
                *line = column->first_text_line;
                return error_set(error,
                                 "`%.40s` is a column of numbers or truth values, but this cell is "
                                 "text; correct it, or empty it",
                                 column->name);
            }
        }
    }
    return true;
}
