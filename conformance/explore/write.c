/* From an outline to its scenario: the bodies, the moments, and how the answers relate. */
#include "conformance/explore/outline.h"
#include "lib/base/clock.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* Long enough for a server to have read the request before, and short of any prefill. */
#define JOIN_DELAY_NS (2 * NS_PER_MS)

enum {
    /* Filler comes in fours, which are whole tokens even where a token is four letters. */
    FILLER_STRIDE = 4,
    FRESH_TOKENS = 12, /* at the most, so that a prompt which fits the context still does */
};

int32_t sizing_prompt_tokens(const struct sizing *sizing, const struct value *value)
{
    int32_t context = sizing->target->max_context;
    bool is_from_end = (value->flags & VALUE_FROM_END) != 0;
    int32_t tokens = value->prompt_tokens + (is_from_end ? context : 0);
    bool fits = is_from_end ? context > 0 : context == 0 || tokens < context - context / 4;
    return fits && tokens > sizing->bare_tokens ? tokens : 0;
}

/* What the signs in a value stand for. */
struct signs {
    int32_t variant;
    const char *opening; /* of every prompt */
    int32_t reference;
    int32_t caller;
    int32_t forerunner;
};

/* The caller frees it. Each seed has other filler. */
static char *write_sized_prompt(const struct sizing *sizing, int32_t tokens, const char *opening,
                                int32_t seed)
{
    double room = MAX(tokens - sizing->bare_tokens - (opening[0] != '\0' ? FRESH_TOKENS : 0), 0);
    int32_t words = (int32_t)(room / sizing->word_tokens) / FILLER_STRIDE * FILLER_STRIDE;
    struct buffer text = {0};
    buffer_printf(&text, "%s{{filler %d %d}}", opening, words, seed);
    for (long rest = lround(room - words * sizing->word_tokens); rest > 0; rest--) {
        buffer_append_text(&text, "the ");
    }
    buffer_append_text(&text, SIZED_PROMPT);
    return buffer_take(&text);
}

static bool is_brief(const struct question *question)
{
    return (question_flags(question) & VALUE_BRIEF) != 0;
}

/* No judge relies on a prompt being obeyed. The caller frees it. */
static char *write_topic(const struct question *question, struct signs signs)
{
    int32_t topic = (question->topic + signs.variant) % TOPIC_COUNT;
    char *prompt = is_brief(question) ? text_format("%s asks if water is wet. Answer in one word.",
                                                    topic_marker(topic))
                                      : ask_prompt(&(struct ask){.topic = topic});
    char *text = signs.variant < TOPIC_COUNT
                     ? text_format("%s%s", signs.opening, prompt)
                     : text_format("%sTask %d. %s", signs.opening, signs.variant, prompt);
    free(prompt);
    return text;
}

static int32_t choose_cap(const struct question *question, const struct sizing *sizing)
{
    int32_t cap = sizing->tokens;
    for (int32_t index = 0; index < question->value_count; index++) {
        cap = MAX(cap, MIN(question->values[index]->tokens, sizing->most_tokens));
    }
    return cap;
}

/* What every API spells in its own way, with placeholders and without the user's extra body. */
static cJSON *write_typed(const struct question *question, bool stream, const struct sizing *sizing,
                          struct signs signs)
{
    static char model[] = "{{model}}";
    struct target target = {.dialect = sizing->target->dialect, .model = model};
    target.profile.refused = sizing->target->profile.refused & FEATURE_ADDITIONS;
    struct request request = {question->dialect, stream, "@",
                              .max_tokens = choose_cap(question, sizing), .has_temperature = true};
    char *sized = NULL;
    for (int32_t index = 0; index < question->value_count; index++) {
        const struct value *value = question->values[index];
        value_fill_request(value, &request);
        if (sized == NULL && (value->prompt_tokens != 0 || (value->flags & VALUE_FROM_END))) {
            request.text = sized =
                write_sized_prompt(sizing, sizing_prompt_tokens(sizing, value), signs.opening,
                                   question->topic + signs.variant);
        }
    }
    const struct request_message history[] = {
        {ROLE_USER, sized}, {ROLE_ASSISTANT, "Hello."}, {ROLE_USER, "@"}};
    if (question_flags(question) & VALUE_IN_HISTORY) {
        request.text = NULL;
        request.messages = history;
        request.message_count = COUNT_OF(history);
    }
    struct encoded_request encoded = {0};
    bool is_carried UNUSED = request_encode(&request, &target, &encoded, &(struct error){0});
    assert(is_carried);
    cJSON *body = dialect_json(buffer_text(&encoded.body));
    encoded_request_free(&encoded);
    free(sized);
    return body;
}

static void set_members(cJSON *body, const struct value *value, const struct dialect *dialect,
                        bool stream)
{
    cJSON *members = value_members(value, dialect);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, members) {
        bool is_for_streams = text_equal(member->string, dialect->members[FEATURE_STREAM_USAGE]);
        if (text_equal(cJSON_GetStringValue(member), "-")) {
            cJSON_DeleteItemFromObjectCaseSensitive(body, member->string);
        } else if (stream || !is_for_streams || value->validity != VALID) {
            json_set(body, member->string, cJSON_Duplicate(member, true));
        }
    }
    cJSON_Delete(members);
}

static void fill_in_signs(struct buffer *out, const char *text, const char *topic,
                          struct signs signs)
{
    for (; *text != '\0'; text++) {
        if (*text == '@') {
            buffer_append_text(out, topic);
        } else if (text_starts_with(text, "{{slice #") || text_starts_with(text, "{{slice ^")) {
            text += strlen("{{slice ");
            buffer_printf(out, "{{slice %d", *text == '#' ? signs.reference : signs.forerunner);
        } else if (text_starts_with(text, OWN_NUMBER)) {
            buffer_printf(out, "%d", 1 + signs.caller + MAX_CALLERS * signs.variant);
            text += strlen(OWN_NUMBER) - 1;
        } else {
            buffer_append_char(out, *text);
        }
    }
}

static char *write_body(const struct question *question, bool stream, const struct sizing *sizing,
                        struct signs signs)
{
    cJSON *body = write_typed(question, stream, sizing, signs);
    const char *raw = "";
    const char *whole = NULL;
    for (int32_t index = 0; index < question->value_count; index++) {
        const struct value *value = question->values[index];
        set_members(body, value, question->dialect, stream);
        raw = value->raw != NULL ? value->raw : raw;
        whole = value->whole != NULL ? value->whole : whole;
    }
    struct buffer text = {0};
    (question_flags(question) & VALUE_RESPELT ? json_write_indented : json_write)(&text, body);
    buffer_truncate(&text, (size_t)(strrchr(text.data, '}') - text.data));
    buffer_printf(&text, "%s}", raw);
    struct buffer filled = {0};
    char *topic = write_topic(question, signs);
    fill_in_signs(&filled, whole != NULL ? whole : text.data, topic, signs);
    free(topic);
    buffer_free(&text);
    cJSON_Delete(body);
    return buffer_take(&filled);
}

/* With the answer to the same topic and no value. */
static enum relation relate_to_reference(const struct question *question)
{
    bool rewords = false;
    bool shortens = false;
    for (int32_t index = 0; index < question->value_count; index++) {
        const struct value *value = question->values[index];
        if (value->effect == EFFECT_CHANGES) {
            return RELATION_NONE;
        }
        rewords |= value->effect == EFFECT_REWORDS;
        shortens |= value->effect == EFFECT_SHORTENS || value->tokens > 0;
    }
    return rewords                     ? RELATION_ALIKE
           : shortens                  ? RELATION_PREFIX
           : question->value_count > 0 ? RELATION_NEUTRAL
                                       : RELATION_REPEAT;
}

static bool quotes_reference(const struct question *question)
{
    bool quotes = false;
    for (int32_t index = 0; index < question->value_count; index++) {
        const struct value *value = question->values[index];
        const struct request *request = &value->request;
        struct buffer text = {0};
        request_append_text(&text, request);
        buffer_append_text(&text, value->members != NULL ? value->members : "");
        quotes |= strstr(buffer_text(&text), "{{slice #") != NULL;
        buffer_free(&text);
    }
    return quotes;
}

static struct signs signs_of(const struct outline *outline, int32_t reference, int32_t caller)
{
    return (struct signs){outline->variant, outline->is_fresh ? "{{fresh}}: " : "", reference,
                          caller};
}

struct writer {
    const struct outline *outline;
    const struct sizing *sizing;
    struct written written;
    int32_t references[MAX_CALLERS]; /* the step, for each question; or 0 */
    int32_t forerunners[MAX_CALLERS];
};

static int32_t write_lone_step(struct writer *writer, const struct question *question,
                               int32_t reference)
{
    bool stream = writer->sizing->lacks_plain && question->dialect->stream_path != NULL;
    struct scenario *scenario = &writer->written.scenario;
    return scenario_add(
        scenario, (struct step){question->dialect, stream,
                                write_body(question, stream, writer->sizing,
                                           signs_of(writer->outline, reference, 0)),
                                .start.at = scenario->steps.count > 0 ? AT_ALL_ENDED : AT_NONE});
}

static void write_reference(struct writer *writer, int32_t caller)
{
    const struct outline *outline = writer->outline;
    const struct question *question = outline_question(outline, caller);
    int32_t *reference = &writer->references[outline->callers[caller].question];
    bool compares = !outline->lacks_references && relate_to_reference(question) != RELATION_NONE;
    if (!compares && !quotes_reference(question)) {
        return;
    }
    for (int32_t other = 0; other < outline->question_count; other++) {
        const struct question *alike = &outline->questions[other];
        if (writer->references[other] != 0 && alike->topic == question->topic &&
            alike->dialect == question->dialect && is_brief(alike) == is_brief(question)) {
            *reference = writer->references[other];
            return;
        }
    }
    struct question plain = {
        question->dialect, question->topic, {value_named("cap=natural-end")}, is_brief(question)};
    *reference = write_lone_step(writer, &plain, 0);
}

static const char *name_forerunner(const struct question *question)
{
    const char *name = NULL;
    for (int32_t index = 0; name == NULL && index < question->value_count; index++) {
        name = question->values[index]->follows;
    }
    return name;
}

/* Questions that are compared must quote the same answer, so they share the step. */
static void write_forerunner(struct writer *writer, int32_t asked)
{
    const struct question *questions = writer->outline->questions;
    const char *name = name_forerunner(&questions[asked]);
    for (int32_t other = 0; name != NULL && other < writer->outline->question_count; other++) {
        if (writer->forerunners[other] != 0 &&
            writer->references[other] == writer->references[asked] &&
            text_equal(name_forerunner(&questions[other]), name)) {
            writer->forerunners[asked] = writer->forerunners[other];
            return;
        }
    }
    if (name != NULL) {
        struct question first = {questions[asked].dialect,
                                 questions[asked].topic,
                                 {value_named(name), value_named("cap=natural-end")},
                                 1 + is_brief(&questions[asked])};
        writer->forerunners[asked] = write_lone_step(writer, &first, writer->references[asked]);
    }
}

static struct moment write_start(enum joining joins, int32_t previous,
                                 const struct scenario *scenario)
{
    if (previous == 0 || joins == JOINS_AFTER) {
        return (struct moment){previous > 0 ? AT_ALL_ENDED : AT_NONE};
    }
    bool is_seen = scenario->steps.items[previous - 1].stream;
    if (joins == JOINS_BEHIND || joins == JOINS_AT_THE_END) {
        return (struct moment){joins == JOINS_BEHIND ? AT_ENDED : AT_LAST_TOKEN, previous};
    }
    return joins == JOINS_DECODE && is_seen ? (struct moment){AT_TOKEN, previous, 1}
                                            : (struct moment){AT_SENT, previous, 0, JOIN_DELAY_NS};
}

static void write_client(const struct writer *writer, int32_t caller, struct step *step)
{
    const struct question *question = outline_question(writer->outline, caller);
    int32_t own = writer->written.first_caller + caller;
    for (int32_t index = 0; index < question->value_count; index++) {
        const struct value *value = question->values[index];
        step->validity = MAX(step->validity, value->validity);
        step->pause_ns = MAX(step->pause_ns, step->stream ? value->pause_ns : 0);
        step->resets |= (value->flags & VALUE_RESETS) != 0;
        if (value->header != NULL) {
            step->header = text_copy(value->header);
        }
        if (value->leave.at != AT_NONE) {
            bool has_next = caller + 1 < writer->outline->caller_count;
            step->leave = value->leave;
            step->leave.step = own + (has_next && (value->flags & VALUE_BY_NEIGHBOUR));
        }
    }
    for (int32_t other = 0; other < writer->outline->caller_count; other++) {
        step->shares_connection |=
            (question_flags(outline_question(writer->outline, other)) & VALUE_SHARES) != 0;
    }
}

static bool asks_less(const struct question *question, const struct question *other)
{
    return question->value_count == 1 && other->value_count == 1 &&
           question->dialect == other->dialect && question->topic == other->topic &&
           text_equal(question->values[0]->implied_by, other->values[0]->name);
}

/* Whether it is `other` with one more value, which should change nothing. */
static bool adds_neutral(const struct question *question, const struct question *other)
{
    bool adds = other->value_count > 0 && question->value_count == other->value_count + 1 &&
                question->dialect == other->dialect && question->topic == other->topic &&
                question->values[other->value_count]->effect == EFFECT_NEUTRAL &&
                question->values[other->value_count]->tokens == 0;
    for (int32_t index = 0; adds && index < other->value_count; index++) {
        adds = question->values[index] == other->values[index];
    }
    return adds;
}

/* With the latest caller of the same question, or else of its family, or else its reference. */
static void write_relation(const struct writer *writer, int32_t caller, struct step *step)
{
    const struct outline *outline = writer->outline;
    const struct question *question = outline_question(outline, caller);
    step->other = writer->references[outline->callers[caller].question];
    step->relation = step->other != 0 ? relate_to_reference(question) : RELATION_NONE;
    int32_t forerunner = writer->forerunners[outline->callers[caller].question];
    step->other = step->relation == RELATION_ALIKE && forerunner != 0 ? forerunner : step->other;
    bool has_same = false;
    for (int32_t earlier = 0;
         earlier < caller && question->value_count + outline->lacks_references > 0; earlier++) {
        const struct question *other = outline_question(outline, earlier);
        bool is_twin = outline->callers[earlier].stream != outline->callers[caller].stream;
        bool is_family = question_flags(question) & question_flags(other) & VALUE_FAMILY;
        if (other == question || (is_family && !has_same && other->topic != question->topic)) {
            has_same = other == question;
            step->other = writer->written.first_caller + earlier;
            step->relation = !has_same ? RELATION_OTHER : is_twin ? RELATION_TWIN : RELATION_REPEAT;
        }
    }
    if (caller == 1 && outline->caller_count == 2 &&
        asks_less(question, outline_question(outline, 0))) {
        step->other = writer->written.first_caller;
        step->relation = RELATION_LESSER;
    }
    if (caller > 0 && !outline_has_company(outline) &&
        adds_neutral(question, outline_question(outline, caller - 1))) {
        step->other = writer->written.first_caller + caller - 1;
        step->relation = RELATION_NEUTRAL;
    }
    if (step->relation == RELATION_REPEAT && step->stream && !has_same) {
        step->relation = RELATION_TWIN;
    }
    step->other = step->relation != RELATION_NONE ? step->other : 0;
}

/* A body that is replaced whole asks for nothing. */
static bool can_ask_for_stream(const struct question *question)
{
    bool can = question->dialect->stream_path != NULL;
    for (int32_t index = 0; index < question->value_count; index++) {
        can &= question->values[index]->whole == NULL;
    }
    return can;
}

struct written outline_write(const struct outline *outline, const struct sizing *sizing)
{
    struct writer writer = {outline, sizing};
    struct scenario *scenario = &writer.written.scenario;
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        write_reference(&writer, caller);
        write_forerunner(&writer, outline->callers[caller].question);
    }
    writer.written.first_caller = (int32_t)scenario->steps.count + 1;
    for (int32_t index = 0; index < outline->caller_count; index++) {
        const struct caller *caller = &outline->callers[index];
        const struct question *question = outline_question(outline, index);
        bool stream = (caller->stream || sizing->lacks_plain) && can_ask_for_stream(question);
        struct signs signs = signs_of(outline, writer.references[caller->question], index);
        signs.forerunner = writer.forerunners[caller->question];
        struct step step = {question->dialect, stream, write_body(question, stream, sizing, signs),
                            .copies = caller->copies,
                            .start = write_start(index > 0 ? caller->joins : JOINS_AFTER,
                                                 (int32_t)scenario->steps.count, scenario)};
        write_client(&writer, index, &step);
        write_relation(&writer, index, &step);
        int32_t number = scenario_add(scenario, step);
        if (question->value_count == 0 && question->dialect == sizing->target->dialect &&
            index + 1 == outline->caller_count) {
            writer.written.timed_step = number;
        }
    }
    return writer.written;
}
