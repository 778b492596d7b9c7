/* A scenario as JSON. What is zero is left out. */
#include "conformance/scenario/scenario.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <inttypes.h>
#include <string.h>

#define MAX_WAIT_MS (24 * 3600 * 1000.0)

static const char *const milestones[MILESTONE_COUNT] = {"none",       "sent",  "token",
                                                        "last_token", "ended", "all_ended"};
static const char *const validities[VALIDITY_COUNT] = {"valid", "doubtful", "invalid"};
static const char *const relations[RELATION_COUNT] = {"none",   "twin",  "repeat", "neutral",
                                                      "prefix", "other", "lesser", "alike"};
static const char *const claims[CLAIM_COUNT] = {"none", "alive", "answered", "served", "formed",
                                                "same", "kept",  "pace",     "check"};

static void add_number(cJSON *object, const char *key, double value)
{
    if (value != 0) {
        cJSON_AddNumberToObject(object, key, value);
    }
}

static void add_flag(cJSON *object, const char *key, bool value)
{
    if (value) {
        cJSON_AddTrueToObject(object, key);
    }
}

static void add_moment(cJSON *step, const char *key, const struct moment *moment)
{
    if (moment->at == AT_NONE && moment->delay_ns == 0) {
        return;
    }
    cJSON *object = cJSON_AddObjectToObject(step, key);
    cJSON_AddStringToObject(object, "at", milestones[moment->at]);
    add_number(object, "step", moment->step);
    add_number(object, "tokens", moment->tokens);
    add_number(object, "delay_ms", clock_to_ms(moment->delay_ns));
}

/* As an object only where that is written back byte for byte. */
static void add_body(cJSON *step, const char *body)
{
    cJSON *tree = dialect_json(body);
    struct buffer again = {0};
    if (cJSON_IsObject(tree)) {
        json_write(&again, tree);
    }
    if (cJSON_IsObject(tree) && text_equal(buffer_text(&again), body)) {
        json_set(step, "body", tree);
    } else {
        cJSON_AddStringToObject(step, "body", body);
        cJSON_Delete(tree);
    }
    buffer_free(&again);
}

static void add_step(cJSON *steps, const struct step *step)
{
    cJSON *object = dialect_add_object(steps, "api", step->dialect->name);
    add_flag(object, "stream", step->stream);
    add_body(object, step->body);
    dialect_add_text(object, "header", step->header);
    add_number(object, "copies", step->copies > 1 ? step->copies : 0);
    add_flag(object, "shares_connection", step->shares_connection);
    add_moment(object, "start", &step->start);
    add_moment(object, "leave", &step->leave);
    add_flag(object, "resets", step->resets);
    add_number(object, "pause_ms", clock_to_ms(step->pause_ns));
    dialect_add_text(object, "validity",
                     step->validity != VALID ? validities[step->validity] : NULL);
    if (step->relation != RELATION_NONE) {
        cJSON_AddStringToObject(object, "relation", relations[step->relation]);
        add_number(object, "other", step->other);
    }
}

cJSON *scenario_to_json(const struct scenario *scenario)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "format", SCENARIO_FORMAT);
    cJSON_AddStringToObject(json, "kind", "scenario");
    dialect_add_text(json, "id", scenario->id);
    dialect_add_text(json, "summary", scenario->summary);
    dialect_add_text(json, "trigger", scenario->trigger);
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    for (size_t index = 0; index < scenario->steps.count; index++) {
        add_step(steps, &scenario->steps.items[index]);
    }
    if (scenario->failure.claim != CLAIM_NONE) {
        cJSON *failure = cJSON_AddObjectToObject(json, "failure");
        cJSON_AddStringToObject(failure, "claim", claims[scenario->failure.claim]);
        add_number(failure, "step", scenario->failure.step);
        add_number(failure, "other", scenario->failure.other);
        dialect_add_text(failure, "detail", scenario->failure.detail);
    }
    return json;
}

/* Keeps the first error, so that a whole object can be read before looking. */
struct reader {
    struct error *error;
    bool failed;
};

static void refuse(struct reader *reader, const char *key, const char *wanted)
{
    if (!reader->failed) {
        error_format(reader->error, "`%s` must be %s", key, wanted);
    }
    reader->failed = true;
}

static int read_word(struct reader *reader, const cJSON *object, const char *key,
                     const char *const *words, int count)
{
    struct buffer listed = {0};
    int found = json_get(object, key) == NULL ? 0 : -1;
    for (int index = 0; index < count; index++) {
        found = text_equal(json_get_text(object, key), words[index]) ? index : found;
        buffer_printf(&listed, "%s%s", index == 0 ? "one of " : ", ", words[index]);
    }
    if (found < 0) {
        refuse(reader, key, buffer_text(&listed));
    }
    buffer_free(&listed);
    return MAX(found, 0);
}

/* One that is absent is 0. */
static int32_t read_count(struct reader *reader, const cJSON *object, const char *key,
                          int32_t least, int32_t most)
{
    int64_t value = 0;
    const cJSON *item = json_get(object, key);
    if ((item != NULL && !json_integer(item, &value)) || value < least || value > most) {
        char *wanted = most < least ? text_copy("the number of an earlier step")
                                    : text_format("a whole number from %d to %d", least, most);
        refuse(reader, key, wanted);
        free(wanted);
        return 0;
    }
    return (int32_t)value;
}

static int64_t read_wait(struct reader *reader, const cJSON *object, const char *key)
{
    double wait_ms = json_get(object, key) != NULL ? json_get_number(object, key, -1) : 0;
    if (wait_ms < 0 || wait_ms > MAX_WAIT_MS) {
        refuse(reader, key, "a number of milliseconds, up to a day");
        return 0;
    }
    return clock_from_seconds(wait_ms / 1000);
}

static bool read_flag(struct reader *reader, const cJSON *object, const char *key)
{
    if (json_get(object, key) != NULL && !cJSON_IsBool(json_get(object, key))) {
        refuse(reader, key, "true or false");
    }
    return json_get_bool(object, key, false);
}

/* A moment may name the steps up to `last`, so that none can wait for ever. */
static struct moment read_moment(struct reader *reader, const cJSON *step, const char *key,
                                 int32_t last)
{
    const cJSON *object = json_get(step, key);
    if (object != NULL && !cJSON_IsObject(object)) {
        refuse(reader, key, "an object");
    }
    struct moment moment = {read_word(reader, object, "at", milestones, MILESTONE_COUNT)};
    bool names_step = moment.at != AT_NONE && moment.at != AT_ALL_ENDED;
    moment.step = names_step ? read_count(reader, object, "step", 1, last) : 0;
    moment.tokens = read_count(reader, object, "tokens", moment.at == AT_TOKEN, INT32_MAX);
    moment.delay_ns = read_wait(reader, object, "delay_ms");
    return moment;
}

static char *read_body(struct reader *reader, const cJSON *step)
{
    const cJSON *body = json_get(step, "body");
    struct buffer text = {0};
    if (cJSON_IsObject(body)) {
        json_write(&text, body);
    } else if (cJSON_IsString(body)) {
        buffer_append_text(&text, body->valuestring);
    } else {
        refuse(reader, "body", "an object or a string");
    }
    return buffer_take(&text);
}

static void read_step(struct reader *reader, struct scenario *scenario, const cJSON *object,
                      int32_t step_count)
{
    int32_t earlier = (int32_t)scenario->steps.count;
    const char *api = json_get_text(object, "api");
    struct step step = {.dialect = dialect_named(api != NULL ? api : "", reader->error)};
    reader->failed = step.dialect == NULL;
    step.stream = read_flag(reader, object, "stream");
    step.body = read_body(reader, object);
    step.header = text_copy(json_get_text(object, "header"));
    step.copies = read_count(reader, object, "copies", 0, SCENARIO_MAX_REQUESTS);
    step.shares_connection = read_flag(reader, object, "shares_connection");
    step.start = read_moment(reader, object, "start", earlier);
    step.leave = read_moment(reader, object, "leave", step_count);
    step.resets = read_flag(reader, object, "resets");
    step.pause_ns = read_wait(reader, object, "pause_ms");
    step.validity = read_word(reader, object, "validity", validities, VALIDITY_COUNT);
    step.relation = read_word(reader, object, "relation", relations, RELATION_COUNT);
    if (step.relation != RELATION_NONE) {
        step.other = read_count(reader, object, "other", 1, earlier);
    }
    if (step.header != NULL &&
        (strpbrk(step.header, "\r\n") != NULL || !strchr(step.header, ':'))) {
        refuse(reader, "header", "one line, as in \"Name: value\"");
    }
    if (step.stream && step.dialect != NULL && step.dialect->stream_path == NULL) {
        refuse(reader, "stream", "false in an API that does not stream");
    }
    scenario_add(scenario, step);
}

static bool read_steps(struct scenario *scenario, const cJSON *steps, struct error *error)
{
    if (!cJSON_IsArray(steps) || steps->child == NULL) {
        return error_set(error, "`steps` must be an array of requests");
    }
    struct reader reader = {error};
    int32_t step_count = cJSON_GetArraySize(steps);
    int32_t requests = 0;
    const cJSON *object = NULL;
    cJSON_ArrayForEach (object, steps) {
        read_step(&reader, scenario, object, step_count);
        if (reader.failed) {
            return error_wrap(error, "step %zu", scenario->steps.count);
        }
        requests += scenario->steps.items[scenario->steps.count - 1].copies;
        if (requests > SCENARIO_MAX_REQUESTS) {
            return error_set(error, "it has over %d requests", SCENARIO_MAX_REQUESTS);
        }
    }
    return true;
}

bool scenario_from_json(struct scenario *scenario, const cJSON *json, struct error *error)
{
    *scenario = (struct scenario){0};
    int64_t format = json_get_integer(json, "format", 0);
    if (!text_equal(json_get_text(json, "kind"), "scenario") || format < 1) {
        return error_set(error, "it is not a scenario; weir check --scenarios DIR writes those");
    }
    if (format > SCENARIO_FORMAT) {
        return error_set(error, "it has format %" PRId64 ", which needs a newer Weir", format);
    }
    scenario->id = text_copy(json_get_text(json, "id"));
    scenario->summary = text_copy(json_get_text(json, "summary"));
    scenario->trigger = text_copy(json_get_text(json, "trigger"));
    if (!read_steps(scenario, json_get(json, "steps"), error)) {
        return false;
    }
    struct reader reader = {error};
    const cJSON *failure = json_get(json, "failure");
    int32_t last = (int32_t)scenario->steps.count;
    scenario->failure.claim = read_word(&reader, failure, "claim", claims, CLAIM_COUNT);
    scenario->failure.step = read_count(&reader, failure, "step", 0, last);
    scenario->failure.other = read_count(&reader, failure, "other", 0, last);
    scenario->failure.detail = text_copy(json_get_text(failure, "detail"));
    return !reader.failed || error_wrap(error, "failure");
}
