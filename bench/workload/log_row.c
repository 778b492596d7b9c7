/* What a log says about a request, beside the request: when it came, in which conversation, for
 * which model, and how long its answer was. */
#include "bench/workload/dataset.h"
#include "bench/workload/timestamp.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

/* Times with fractions that bring rows faster than this were likely in a larger unit. */
#define MAX_LIKELY_ROWS_PER_MS 0.1
#define FIRST_SPREADSHEET_DAY 36526 /* of this century */

/* `unit_ns` is that of a number too small to be a time since 1970. With none, such a number is
 * something else, such as a latency. */
static const struct {
    const char *name;
    int64_t unit_ns;
} times[] = {
    {"timestamp", NS_PER_MS}, /* as Mooncake and AIPerf have it */
    {"timestamp_ms", NS_PER_MS},
    {"timestamp_s", NS_PER_S},
    {"at_s", NS_PER_S},
    {"arrived_at", NS_PER_S},
    {"arrival_time", NS_PER_S},
    {"@timestamp"},
    {"start_time"},
    {"startTime"},
    {"time"},
    {"ts"},
    {"created_at"},
    {"created"},
};

bool dataset_is_time(const char *name)
{
    bool is_time = false;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        is_time |= text_equal(name, times[i].name);
    }
    return is_time;
}

static void note_time_problem(struct dataset *dataset, int64_t line, const char *problem)
{
    if (dataset->time_problem == NULL) {
        char *place = dataset_place(dataset, line);
        dataset->time_problem = text_format("%s: %s", place, problem);
        free(place);
    }
}

static bool read_time(struct dataset *dataset, const cJSON *member, int64_t unit_ns, int64_t *at_ns,
                      struct error *error)
{
    if (!cJSON_IsString(member) && !cJSON_IsNumber(member)) {
        return error_set(error, "it is neither a number nor a date");
    }
    /* A number's own spelling has more digits than a double. */
    char *end = NULL;
    long double number =
        member->valuestring != NULL ? strtold(member->valuestring, &end) : member->valuedouble;
    bool is_number = cJSON_IsNumber(member) || (end != member->valuestring && *end == '\0');
    if (!is_number) {
        return timestamp_parse(member->valuestring, at_ns, error);
    }
    bool is_unnamed_ms = text_equal(member->string, "timestamp") && !timestamp_is_epoch(number);
    /* In a table, as in a trace of lengths, it is in seconds. */
    if (is_unnamed_ms && dataset->in_table) {
        unit_ns = NS_PER_S;
    }
    if (is_unnamed_ms && number != floorl(number) && unit_ns == NS_PER_MS) {
        dataset->unit_doubt = "`timestamp` may be in seconds or in milliseconds; name it "
                              "`timestamp_s` or `timestamp_ms`";
    } else if (is_unnamed_ms && number != floorl(number) && number > FIRST_SPREADSHEET_DAY &&
               number < 2 * FIRST_SPREADSHEET_DAY) {
        dataset->unit_doubt =
            "`timestamp` may be in seconds or a spreadsheet's count of days; save "
            "it as a date, or name it `timestamp_s`";
    }
    return timestamp_from_number(number, unit_ns, at_ns, error);
}

static void take_time(struct dataset *dataset, const cJSON *object)
{
    struct dataset_row *row = dataset_last_row(dataset);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        const cJSON *member = json_get(object, times[i].name);
        bool is_other = times[i].unit_ns == 0 && cJSON_IsNumber(member) &&
                        !timestamp_is_epoch(member->valuedouble);
        if (member == NULL || dataset_is_blank(member) || is_other) {
            continue;
        }
        struct error error;
        if (read_time(dataset, member, times[i].unit_ns, &row->at_ns, &error)) {
            dataset->is_log = true;
            return;
        }
        if (times[i].unit_ns > 0 || dataset->is_log) {
            dataset->is_log = true;
            error_prepend(&error, "`%s`", member->string);
            note_time_problem(dataset, row->line, error.message);
            return;
        }
    }
    dataset->untimed_line = dataset->untimed_line > 0 ? dataset->untimed_line : row->line;
}

void dataset_settle_times(struct dataset *dataset)
{
    if (!dataset->is_log) {
        return;
    }
    if (dataset->untimed_line > 0) {
        note_time_problem(dataset, dataset->untimed_line, "the row has no time, but others do");
    }
    const struct dataset_row *first = dataset->rows.items;
    double span_ms = fabs(clock_to_ms(dataset_last_row(dataset)->at_ns - first->at_ns));
    if (dataset->unit_doubt != NULL &&
        (double)(dataset->rows.count - 1) > span_ms * MAX_LIKELY_ROWS_PER_MS) {
        note_time_problem(dataset, first->line, dataset->unit_doubt);
    }
    dataset->is_trace = dataset->time_problem == NULL;
}

int32_t dataset_model_place(struct dataset *dataset, const char *model)
{
    size_t place = 0;
    while (place < dataset->models.count && !text_equal(dataset->models.items[place], model)) {
        place++;
    }
    if (place == dataset->models.count) {
        text_list_add(&dataset->models, "%s", model);
    }
    return (int32_t)place;
}

static bool take_model(struct dataset *dataset, const char *model, struct error *error)
{
    if (model == NULL || model[0] == '\0' || dataset->ignores_models) {
        return true;
    }
    if (strlen(model) > PATH_MAX) {
        return error_set(error, "`model` is longer than the limit of %d bytes", PATH_MAX);
    }
    dataset_last_row(dataset)->model = dataset_model_place(dataset, model);
    dataset->rows_with_model++;
    return dataset->models.count <= WORKLOAD_MAX_MODELS ||
           error_set(error, "the rows name more than %d models; give --model", WORKLOAD_MAX_MODELS);
}

static void take_session(struct dataset *dataset, const cJSON *object)
{
    const cJSON *id = json_get(object, "session_id");
    id = id != NULL ? id : json_get(object, "conversation_id");
    if (id != NULL && !dataset_is_blank(id)) {
        struct buffer text = {0};
        json_write(&text, id);
        dataset_last_row(dataset)->session = XXH3_64bits(text.data, text.length) | 1;
        buffer_free(&text);
    }
}

/* Some logs write every value as a string. 0 if it is none. */
static int64_t read_tokens(const cJSON *usage)
{
    const cJSON *count = json_get(usage, "completion_tokens");
    count = count != NULL ? count : json_get(usage, "output_tokens");
    int64_t tokens = 0;
    bool read =
        count != NULL &&
        (cJSON_IsString(count) ? units_parse_integer(count->valuestring, 0, DATASET_MAX_TOKENS,
                                                     &tokens, &(struct error){0})
                               : json_integer(count, &tokens));
    return read ? tokens : 0;
}

/* The answer is held to the length that the log saw, unless the row asks for one. */
static void take_usage(struct dataset *dataset, const cJSON *object)
{
    const cJSON *response = json_get(object, "response");
    const cJSON *usages[] = {object, json_get(object, "usage"), json_get(response, "usage"),
                             json_get(json_get(response, "body"), "usage")};
    struct dataset_turn *turn = &dataset->turns.items[dataset->turns.count - 1];
    for (size_t i = 0; i < COUNT_OF(usages) && !turn->holds_length; i++) {
        int64_t tokens = read_tokens(usages[i]);
        if (tokens > 0 && tokens <= DATASET_MAX_TOKENS) {
            turn->output_tokens = (int32_t)tokens;
            turn->holds_length = true;
        }
    }
}

bool dataset_take_log(struct dataset *dataset, const cJSON *row, const cJSON *body,
                      struct error *error)
{
    if (!dataset->turns.items[dataset->turns.count - 1].is_filler) {
        take_time(dataset, row);
        take_usage(dataset, row);
    }
    take_session(dataset, row);
    const char *model = json_get_text(body, "model");
    return take_model(dataset, model != NULL ? model : json_get_text(row, "model"), error);
}
