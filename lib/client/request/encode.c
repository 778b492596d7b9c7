/* From a request to its body, and to what the reply must be. */
#include "lib/client/request/request.h"
#include "lib/client/target/target_redact.h"

enum {
    MAX_CAP_TOKENS = 16 * 1024 * 1024 /* keeps the products of a cap within 64 bits */
};

/* Even as null. */
static bool mentions(const cJSON *members, const char *key)
{
    return key != NULL && cJSON_GetObjectItemCaseSensitive(members, key) != NULL;
}

static unsigned features_in(const cJSON *members, const struct dialect *dialect)
{
    unsigned features = 0;
    for (int i = 0; members != NULL && i < FEATURE_COUNT; i++) {
        features |= mentions(members, dialect->members[i]) ? FEATURE_BIT(i) : 0;
    }
    return features;
}

/* Those that are one plain value in every API are written here, and the rest by the dialect. */
static void write_options(cJSON *body, const struct request *request, unsigned features)
{
    const char *const *names = request->dialect->members;
    if (features & (FEATURE_BIT(FEATURE_CAP) | FEATURE_BIT(FEATURE_OTHER_CAP))) {
        cJSON_AddNumberToObject(body,
                                names[request->other_cap_name ? FEATURE_OTHER_CAP : FEATURE_CAP],
                                request->max_tokens);
    }
    if (features & FEATURE_BIT(FEATURE_TEMPERATURE)) {
        cJSON_AddNumberToObject(body, names[FEATURE_TEMPERATURE], request->temperature);
    }
    if (features & FEATURE_BIT(FEATURE_TOP_P)) {
        cJSON_AddNumberToObject(body, names[FEATURE_TOP_P], request->top_p);
    }
    if (features & FEATURE_BIT(FEATURE_SEED)) {
        json_set(body, names[FEATURE_SEED], json_create_integer(request->seed));
    }
    if (features & FEATURE_BIT(FEATURE_CHOICES)) {
        cJSON_AddNumberToObject(body, names[FEATURE_CHOICES], request->choices);
    }
    if (features & FEATURE_BIT(FEATURE_STOPS)) {
        json_set(body, names[FEATURE_STOPS],
                 cJSON_CreateStringArray(request->stops, (int)request->stop_count));
    }
    if (request->stream) {
        cJSON_AddTrueToObject(body, "stream");
    }
    request->dialect->write_options(body, request, features);
    if (features & FEATURE_BIT(FEATURE_IGNORE_EOS)) {
        cJSON_AddTrueToObject(body, names[FEATURE_IGNORE_EOS]);
    }
}

/* Where a body has the cap under both names, servers take the second. */
static int64_t expect_cap(const struct request *request, unsigned features, const cJSON *members)
{
    static const enum feature names[] = {FEATURE_OTHER_CAP, FEATURE_CAP};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *key = request->dialect->members[names[i]];
        if (json_get(members, key) != NULL) {
            return json_get_integer(members, key, 0);
        }
        if ((features & FEATURE_BIT(names[i])) != 0 && !mentions(members, key)) {
            return request->max_tokens;
        }
    }
    return 0;
}

static int64_t expect_choices(const struct request *request, const cJSON *members)
{
    const struct dialect *dialect = request->dialect;
    int64_t each = request->choices;
    if (mentions(members, dialect->members[FEATURE_CHOICES])) {
        each = json_get_integer(members, dialect->members[FEATURE_CHOICES], 1);
    }
    int64_t prompts = (int64_t)request->batch_count;
    const cJSON *batch = json_get(members, dialect->members[FEATURE_BATCH]);
    if (batch != NULL) {
        /* A list of numbers is one prompt, as tokens. */
        prompts =
            cJSON_IsArray(batch) && !cJSON_IsNumber(batch->child) ? cJSON_GetArraySize(batch) : 1;
    }
    return MIN(MAX(each, 1), INT16_MAX) * MAX(prompts, 1);
}

static void expect_demands(const struct request *request, const cJSON *members,
                           struct encoded_request *encoded)
{
    const struct dialect *dialect = request->dialect;
    unsigned replaced = features_in(members, dialect);
    cJSON *own_schema = NULL;
    struct demands demands = {.json_arguments = true};
    if (members != NULL && dialect->read_demands != NULL) {
        dialect->read_demands(members, &demands);
    }
    if (!(replaced & FEATURE_BIT(FEATURE_JSON_SCHEMA)) && request->format != ANSWER_TEXT) {
        demands.json_answer = true;
        own_schema = request->format == ANSWER_JSON_SCHEMA ? dialect_json(request->schema) : NULL;
    }
    if (!(replaced & FEATURE_BIT(FEATURE_TOOL_CHOICE))) {
        demands.tool_call = request->tool_choice >= TOOL_CHOICE_REQUIRED;
    }
    demands.tool_call &= replaced & FEATURE_BIT(FEATURE_TOOLS)
                             ? json_get(members, dialect->members[FEATURE_TOOLS]) != NULL
                             : request->tool_count > 0;
    demands.has_stop_strings = replaced & FEATURE_BIT(FEATURE_STOPS)
                                   ? json_get(members, dialect->members[FEATURE_STOPS]) != NULL
                                   : request->stop_count > 0;
    cJSON_Delete(encoded->schema);
    encoded->schema = own_schema != NULL ? own_schema : cJSON_Duplicate(demands.schema, true);
    demands.schema = encoded->schema;
    encoded->expect.demands = demands;
}

/* `members` are all that go over the body, from the request and the target. */
static void expect_reply(const struct request *request, unsigned features, const cJSON *members,
                         struct encoded_request *encoded)
{
    const struct dialect *dialect = request->dialect;
    int64_t cap = expect_cap(request, features, members);
    int64_t choices = expect_choices(request, members);
    encoded->expect = (struct reply_expectation){
        .dialect = dialect,
        .stream =
            mentions(members, "stream") ? json_get_bool(members, "stream", false) : request->stream,
        .choices = (int32_t)MIN(choices, INT32_MAX),
        .max_tokens = (int32_t)MIN(MAX(cap, 0), MAX_CAP_TOKENS),
    };
    expect_demands(request, members, encoded);
    free(encoded->echo);
    encoded->echo = NULL;
    if (dialect->may_echo && !mentions(members, dialect->prompt_member)) {
        struct buffer prompt = {0};
        request_append_text(&prompt, request);
        encoded->echo = buffer_take(&prompt);
    } else if (dialect->may_echo) {
        encoded->echo = text_copy(json_get_text(members, dialect->prompt_member));
    }
}

/* Gives the features to send. Fails over one that can be neither sent nor left out. */
static bool fit(struct request *request, const struct target *target, unsigned *features,
                struct error *error)
{
    const struct dialect *dialect = request->dialect;
    unsigned wanted = request_features(request, dialect);
    unsigned lacking = wanted & ~dialect_features(dialect);
    unsigned refused = wanted & profile_refused(target, dialect) & ~request->given & ~lacking;
    if ((lacking & ~FEATURE_ADDITIONS) != 0) {
        return error_set(error, "the %s API cannot carry `%s`", dialect->name,
                         feature_name((enum feature)__builtin_ctz(lacking & ~FEATURE_ADDITIONS)));
    }
    if ((refused & ~FEATURE_ADDITIONS) != 0) {
        return error_set(error, "the target refuses `%s`",
                         dialect->members[__builtin_ctz(refused & ~FEATURE_ADDITIONS)]);
    }
    *features = wanted & ~lacking & ~refused;
    request->stream &= dialect->stream_path != NULL;
    if (request->max_tokens == 0) {
        request->max_tokens = dialect->default_cap;
    }
    if (refused & FEATURE_BIT(FEATURE_SMALL_CAP)) {
        request->max_tokens = PROFILE_USUAL_MIN_CAP;
    }
    if (refused & FEATURE_BIT(FEATURE_CAP)) {
        request->other_cap_name = true;
        *features |= FEATURE_BIT(FEATURE_OTHER_CAP);
    }
    return true;
}

static void find_secrets(const struct request *request, struct encoded_request *encoded)
{
    text_list_free(&encoded->secrets);
    if (request->members != NULL && request->members->child != NULL) {
        cJSON *members = cJSON_Duplicate(request->members, true);
        target_take_row_credentials(&encoded->secrets, members, request->dialect);
        cJSON_Delete(members);
    }
}

bool request_encode(const struct request *request, const struct target *target,
                    struct encoded_request *encoded, struct error *error)
{
    struct request fitted = *request;
    fitted.dialect = request->dialect != NULL ? request->dialect : target->dialect;
    unsigned features = 0;
    if (!fit(&fitted, target, &features, error)) {
        return false;
    }
    cJSON *body = cJSON_CreateObject();
    if (!fitted.dialect->paths_from_root) {
        cJSON_AddStringToObject(body, "model", target->model != NULL ? target->model : "");
    }
    bool written = fitted.dialect->write_prompt(body, &fitted, error);
    if (written) {
        write_options(body, &fitted, features);
        cJSON *joined = NULL;
        const cJSON *members = request->members != NULL ? request->members : target->extra_body;
        if (request->members != NULL && target->extra_body != NULL) {
            members = joined = cJSON_Duplicate(request->members, true);
            json_merge_patch(joined, target->extra_body, true);
        }
        json_merge_patch(body, request->members, false);
        json_merge_patch(body, target->extra_body, false);
        buffer_truncate(&encoded->body, 0);
        json_write(&encoded->body, body);
        expect_reply(&fitted, features, members, encoded);
        encoded->expect.lone_wait_ns = target->profile.lone_wait_ns;
        encoded->chosen = features & ~request->given & ~features_in(members, fitted.dialect);
        find_secrets(&fitted, encoded);
        cJSON_Delete(joined);
    }
    cJSON_Delete(body);
    return written;
}

void request_encode_body(const struct dialect *dialect, bool stream, const struct buffer *body,
                         const struct target *target, struct encoded_request *encoded)
{
    cJSON *members = json_parse(buffer_text(body), body->length, &(struct error){0});
    buffer_truncate(&encoded->body, 0);
    if (cJSON_IsObject(members) && target->extra_body != NULL) {
        json_merge_patch(members, target->extra_body, false);
        json_write(&encoded->body, members);
    } else {
        buffer_append(&encoded->body, buffer_text(body), body->length);
    }
    expect_reply(&(struct request){dialect, stream}, 0, members, encoded);
    encoded->expect.lone_wait_ns = target->profile.lone_wait_ns;
    cJSON_Delete(members);
}

void encoded_request_copy(struct encoded_request *copy, const struct encoded_request *encoded)
{
    *copy = (struct encoded_request){.expect = encoded->expect,
                                     .chosen = encoded->chosen,
                                     .echo = text_copy(encoded->echo),
                                     .schema = cJSON_Duplicate(encoded->schema, true)};
    copy->expect.demands.schema = copy->schema;
    for (size_t i = 0; i < encoded->secrets.count; i++) {
        text_list_add(&copy->secrets, "%s", encoded->secrets.items[i]);
    }
    buffer_append(&copy->body, encoded->body.data, encoded->body.length);
}

void encoded_request_free(struct encoded_request *encoded)
{
    buffer_free(&encoded->body);
    cJSON_Delete(encoded->schema);
    free(encoded->echo);
    text_list_free(&encoded->secrets);
    *encoded = (struct encoded_request){0};
}
