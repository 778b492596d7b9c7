#include "conformance/probes/scoring.h"

#include "conformance/judges/answer.h"
#include "conformance/probes/context.h"
#include "conformance/probes/waiting.h"
#include "lib/base/http_status.h"

#include <assert.h>
#include <string.h>

/* A reference on a CPU needs minutes for a long prompt of a large model. */
#define REFERENCE_DEADLINE_NS (600 * NS_PER_S)

static const struct record *send_in_form(struct batch *batch, struct ask ask,
                                         enum scoring_form form)
{
    const struct target *target = batch->check->target;
    cJSON *members = cJSON_CreateObject();
    if (form == FORM_WITH_IDS) {
        cJSON_AddTrueToObject(members, "return_token_ids");
        /* A model's generation_config.json may have another, which the scores know nothing of. */
        cJSON_AddNumberToObject(members, "repetition_penalty", 1);
    }
    ask.stream = !batch->check->traits.plain.works;
    struct request request = {
        .stream = ask.stream,
        .text = ask.prompt,
        .max_tokens = ask.tokens,
        .has_temperature = true,
        .logprobs = form != FORM_PLAIN && target_takes(target, FEATURE_LOGPROBS),
        .members = members,
    };
    struct encoded_request encoded = {0};
    bool is_carried UNUSED = request_encode(&request, target, &encoded, &(struct error){0});
    assert(is_carried);
    const struct record *record = batch_add_encoded(batch, ask, &encoded);
    encoded_request_free(&encoded);
    cJSON_Delete(members);
    return record;
}

static void learn_form(struct check_context *check)
{
    struct ask trial = {
        .purpose = PURPOSE_LOAD, .prompt = "Say hello.", .tokens = 2, .first_use = true};
    struct answer_traits *answers = &check->traits.answers;
    for (answers->form = FORM_WITH_IDS; answers->form != FORM_PLAIN; answers->form++) {
        const struct record *record = send_in_form(&(struct batch){check}, trial, answers->form);
        wait_for_end(record);
        if (record_is_ok(record)) {
            break;
        }
    }
}

const struct record *scoring_ask(struct batch *batch, struct ask ask)
{
    if (batch->check->traits.answers.form == FORM_UNKNOWN) {
        learn_form(batch->check);
    }
    return send_in_form(batch, ask, batch->check->traits.answers.form);
}

struct session {
    struct check_context *check;
    const struct target *reference;
    struct client *client;
    int http_status; /* of the last reply */
    struct error error;
};

static void raise_flag(void *context)
{
    *(bool *)context = true;
}

/* Takes `body`. The caller frees the reply, which is NULL after an error. */
static cJSON *post(struct session *session, const char *prefix, const char *path, cJSON *body)
{
    struct check_context *check = session->check;
    struct buffer text = {0};
    cJSON_AddStringToObject(body, "model", session->reference->model);
    json_write(&text, body);
    cJSON_Delete(body);
    char *url = target_locate(session->reference, prefix, path);
    bool ended = false;
    struct call *call =
        call_start(session->client, &(struct call_request){.url = url,
                                                           .body = buffer_text(&text),
                                                           .body_length = text.length,
                                                           .fresh_connection = true,
                                                           .close_connection = true,
                                                           .on_end = raise_flag,
                                                           .context = &ended});
    int64_t until_ns = clock_now_ns() + REFERENCE_DEADLINE_NS;
    while (!ended) {
        if (clock_now_ns() > until_ns || check->stopped != NULL) {
            call_abandon(call);
        }
        context_turn(check);
    }
    const struct call_status *status = call_status(call);
    session->http_status = status->http_status;
    cJSON *reply = NULL;
    if (status->outcome == OUTCOME_OK) {
        reply = json_parse(buffer_text(&status->body), status->body.length, &session->error);
    } else {
        error_format(&session->error, "%s: %s", path, status->cause);
    }
    call_destroy(call);
    buffer_free(&text);
    free(url);
    return reply;
}

/* Takes `body`, and adds its tokens to `ids`. */
static bool tokenize(struct session *session, cJSON *body, cJSON *ids)
{
    cJSON *reply = post(session, session->reference->root, "/tokenize", body);
    const cJSON *tokens = json_get(reply, "tokens");
    const cJSON *token = NULL;
    cJSON_ArrayForEach (token, tokens) {
        cJSON_AddItemToArray(ids, cJSON_Duplicate(token, false));
    }
    bool is_read =
        reply != NULL && (cJSON_GetArraySize(tokens) > 0 ||
                          error_set(&session->error, "/tokenize gave no tokens for a text"));
    cJSON_Delete(reply);
    return is_read;
}

/* The prompt as /tokenize takes it; NULL if that cannot be told. A body in chat's own words says
 * it best, since it has all that --extra-body added. */
static cJSON *question_of(const struct record *record)
{
    static const char *const members[] = {"prompt",
                                          "messages",
                                          "tools",
                                          "chat_template_kwargs",
                                          "add_generation_prompt",
                                          "continue_final_message",
                                          "add_special_tokens"};
    const struct dialect *dialect =
        record->ask.dialect != NULL ? record->ask.dialect : record->history->target->dialect;
    cJSON *body = json_parse(record->body, strlen(record->body), &(struct error){0});
    cJSON *question = cJSON_CreateObject();
    for (size_t index = 0; dialect->takes_chat_members && index < COUNT_OF(members); index++) {
        const cJSON *member = json_get(body, members[index]);
        if (member != NULL) {
            json_set(question, members[index], cJSON_Duplicate(member, true));
        }
    }
    cJSON_Delete(body);
    if (question->child == NULL && record->ask.prompt != NULL && dialect->may_echo) {
        cJSON_AddStringToObject(question, "prompt", record->ask.prompt);
    } else if (question->child == NULL && record->ask.prompt != NULL) {
        cJSON *message =
            dialect_add_object(cJSON_AddArrayToObject(question, "messages"), "role", "user");
        cJSON_AddStringToObject(message, "content", record->ask.prompt);
    }
    if (question->child == NULL) {
        cJSON_Delete(question);
        return NULL;
    }
    return question;
}

static bool contains_trimmed(const char *text, const struct buffer *part)
{
    struct buffer trimmed = {0};
    record_append_trimmed(&trimmed, buffer_text(part));
    bool contains = strstr(text, buffer_text(&trimmed)) != NULL;
    buffer_free(&trimmed);
    return contains;
}

/* The target's ids count only if they spell its answer in the reference's vocabulary. */
static bool add_own_tokens(struct session *session, const struct choice *choice, cJSON *ids)
{
    cJSON *own = cJSON_CreateArray();
    bool has_ids = choice->tokens.count > 0;
    for (size_t index = 0; index < choice->tokens.count; index++) {
        const struct recorded_token *token = &choice->tokens.items[index];
        if (!token->is_alternative) {
            has_ids &= token->id >= 0;
            cJSON_AddItemToArray(own, json_create_integer(token->id));
        }
    }
    cJSON *reply = NULL;
    if (has_ids) {
        cJSON *body = cJSON_CreateObject();
        json_set(body, "tokens", cJSON_Duplicate(own, true));
        reply = post(session, session->reference->root, "/detokenize", body);
    }
    const char *text = json_get_text(reply, "prompt");
    bool spells = text != NULL && contains_trimmed(text, &choice->text) &&
                  contains_trimmed(text, &choice->reasoning);
    while (spells && own->child != NULL) {
        cJSON_AddItemToArray(ids, cJSON_DetachItemViaPointer(own, own->child));
    }
    cJSON_Delete(reply);
    cJSON_Delete(own);
    return spells;
}

static bool add_text(struct session *session, const struct record *record, cJSON *ids)
{
    const char *text = record_text(record);
    if (record->ask.prompt != NULL && text_starts_with(text, record->ask.prompt)) {
        text += strlen(record->ask.prompt);
    }
    if (text[0] == '\0') {
        return true;
    }
    cJSON *body = cJSON_CreateObject();
    cJSON_AddStringToObject(body, "prompt", text);
    cJSON_AddFalseToObject(body, "add_special_tokens");
    return tokenize(session, body, ids);
}

static bool add_logprobs(struct session *session, const cJSON *ids, struct score *score)
{
    cJSON *body = cJSON_CreateObject();
    json_set(body, "prompt", cJSON_Duplicate(ids, true));
    cJSON_AddNumberToObject(body, "max_tokens", 1);
    cJSON_AddNumberToObject(body, "prompt_logprobs", 1);
    cJSON *reply = post(session, session->reference->base, "/completions", body);
    const cJSON *choice = cJSON_GetArrayItem(json_get(reply, "choices"), 0);
    bool is_read = reply != NULL &&
                   score_read(score, ids, json_get(choice, "prompt_logprobs"), &session->error);
    cJSON_Delete(reply);
    return is_read;
}

/* The marks around reasoning are the template's, so its text alone cannot be put back. */
static bool score_answer(struct session *session, const struct record *record, cJSON *question)
{
    const struct choice *choice = &record->choices[0];
    struct score *score = MEMORY_NEW(struct score, 1);
    cJSON *ids = cJSON_CreateArray();
    bool goes_well = tokenize(session, question, ids);
    score->prompt_tokens = cJSON_GetArraySize(ids);
    score->has_own_tokens = goes_well && add_own_tokens(session, choice, ids);
    if (goes_well && (score->has_own_tokens || choice->reasoning.length == 0)) {
        goes_well = (score->has_own_tokens || add_text(session, record, ids)) &&
                    add_logprobs(session, ids, score);
        if (goes_well) {
            record->probe->record->score = score;
            score = NULL;
        }
    }
    score_destroy(score);
    cJSON_Delete(ids);
    return goes_well;
}

void scoring_score(const struct record *record)
{
    struct check_context *check = record->probe->check;
    bool is_due = check->stopped == NULL && record_is_ok(record) && record->score == NULL;
    cJSON *question = is_due ? question_of(record) : NULL;
    if (question == NULL) {
        return;
    }
    const struct target *reference = check->settings->reference;
    struct session session = {check, reference, client_create(check->loop, reference)};
    bool was_scored = score_answer(&session, record, question);
    client_destroy(session.client);
    /* A scenario may ask for what only the target takes. */
    bool is_refusal =
        record->ask.purpose == PURPOSE_STEP && session.http_status == HTTP_STATUS_BAD_REQUEST;
    if (!was_scored && !is_refusal && check->stopped == NULL) {
        char *reason = text_format("the reference at %s did not score an answer: %s",
                                   reference->url, session.error.message);
        check->lacked_means = true;
        context_stop(check, reason);
        free(reason);
    }
}

void scoring_keep_alone(struct check_context *check, enum purpose purpose)
{
    struct answer_traits *answers = &check->traits.answers;
    answers->alone = history_agreement(&check->attempt.history, purpose);
    answers->prompt_excess = history_prompt_excess(&check->attempt.history, purpose);
}
