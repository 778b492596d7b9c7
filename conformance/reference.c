#include "conformance/reference.h"

#include "lib/base/utf8.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define ALL_TOPICS_NS (4500 * NS_PER_MS)

enum {
    CONFIRMED_ASKINGS = 3,
    FAILED_ASKINGS = 3,
    LEAST_TOPICS = 4,
};

/* Where to look for tokens with text: single letters in most vocabularies, and past the special
 * tokens with which the others begin. */
static const int32_t first_forced_tokens[] = {70, 1100};

struct references {
    struct reference all[SAMPLING_COUNT][TOPIC_COUNT];
    size_t forcing_attempt; /* an index of first_forced_tokens; past the end when none works */
};

static void append_trimmed(struct buffer *out, const char *text)
{
    while (isspace((unsigned char)*text)) {
        text++;
    }
    size_t length = strlen(text);
    size_t mark = strlen(UTF8_REPLACEMENT);
    while (length > 0) {
        if (isspace((unsigned char)text[length - 1])) {
            length--;
        } else if (length >= mark && memcmp(text + length - mark, UTF8_REPLACEMENT, mark) == 0) {
            length -= mark;
        } else {
            break;
        }
    }
    buffer_append(out, text, length);
}

char *answer_text(const struct probe *probe)
{
    char *prompt = ask_prompt(&probe->ask);
    const char *text = probe_text(probe);
    if (probe->ask.dialect == &triton_dialect && text_starts_with(text, prompt)) {
        text += strlen(prompt);
    }
    struct buffer answer = {0};
    append_trimmed(&answer, buffer_text(&probe->choices[0].reasoning));
    append_trimmed(&answer, text);
    free(prompt);
    return buffer_take(&answer);
}

static char *ask_alone(struct check_context *check, struct reference *reference)
{
    struct ask ask = reference->ask;
    ask.first_use = reference->asked++ == 0 && ask.members != NULL && ask.topic == 0;
    for (int attempt = 0; attempt < FAILED_ASKINGS && !check->saw_hang; attempt++) {
        const struct probe *probe = probe_run(check, ask);
        char *text = answer_text(probe);
        if (probe_is_ok(probe) && text[0] != '\0') {
            return text;
        }
        free(text);
        reference->failure = probe_story(probe);
        reference->was_turned_away =
            probe->status->outcome == OUTCOME_REJECTED || check->was_paused;
        reference->was_refused = probe_was_refused(probe);
        if (probe_was_refused(probe) || probe_is_ok(probe)) {
            break;
        }
    }
    return NULL;
}

static void ask_first(struct check_context *check, struct reference *reference)
{
    reference->text = ask_alone(check, reference);
    reference->steady = reference->text != NULL;
}

struct reference reference_make(struct check_context *check, struct ask ask)
{
    struct reference reference = {.ask = ask};
    reference.ask.stream = false;
    ask_first(check, &reference);
    return reference;
}

void reference_free(struct reference *reference)
{
    free(reference->text);
    free(reference->other_text);
    *reference = (struct reference){0};
}

static struct references *references_of(struct run *run)
{
    if (run->references == NULL) {
        run->references = MEMORY_NEW(struct references, 1);
    }
    return run->references;
}

int32_t reference_topics(const struct check_context *check)
{
    const struct baseline *baseline = &check->run->baseline;
    int64_t each_ns =
        baseline->first_token_ns + short_answer(check, 0, false).tokens * baseline->token_ns;
    return (int32_t)MIN(MAX(ALL_TOPICS_NS / MAX(each_ns, 1), LEAST_TOPICS), TOPIC_COUNT);
}

struct reference *reference_for(struct check_context *check, enum sampling sampling, int32_t topic)
{
    struct references *references = references_of(check->run);
    topic %= TOPIC_COUNT;
    struct reference *reference = &references->all[sampling][topic];
    if (reference->asked > 0) {
        return reference;
    }
    reference->ask = short_answer(check, topic, false);
    if (sampling == SAMPLING_FORCED) {
        snprintf(reference->members, sizeof reference->members, "{\"logit_bias\":{\"%d\":100}}",
                 first_forced_tokens[references->forcing_attempt] + topic);
    } else if (sampling == SAMPLING_SEEDED) {
        snprintf(reference->members, sizeof reference->members, "{\"temperature\":0.8,\"seed\":%d}",
                 topic + 1);
    }
    if (sampling != SAMPLING_GREEDY) {
        reference->ask.members = reference->members;
        reference->ask.special = true;
    }
    ask_first(check, reference);
    return reference;
}

bool reference_confirm(struct check_context *check, struct reference *reference)
{
    if (reference->steady && reference->asked < CONFIRMED_ASKINGS) {
        char *second = ask_alone(check, reference);
        char *third = ask_alone(check, reference);
        reference->steady = second != NULL && text_equal(second, third);
        reference->varies = second != NULL && third != NULL && !reference->steady;
        if (!text_equal(second, reference->text)) {
            reference->other_text = second;
        } else {
            free(second);
        }
        free(third);
    }
    return reference->steady;
}

struct ask reference_ask(const struct reference *reference, bool stream)
{
    struct ask ask = reference->ask;
    ask.stream = stream;
    return ask;
}

/* Once there are two, the later is the one that stayed. */
static const char *expected_text(const struct reference *reference)
{
    return reference->other_text != NULL ? reference->other_text : reference->text;
}

struct difference reference_compare(const struct reference *reference, const struct probe *probe)
{
    struct difference difference = {DIFFERENCE_NONE, 0};
    if (reference->text != NULL && probe_is_ok(probe)) {
        char *text = answer_text(probe);
        if (!text_equal(text, reference->text)) {
            difference = difference_between(expected_text(reference), text);
        }
        free(text);
    }
    return difference;
}

void reference_observe(struct check_context *check, const struct reference *reference,
                       const struct probe *probe)
{
    char *text = answer_text(probe);
    char *label = text_format("#%d", probe->number);
    size_t offset = difference_between(expected_text(reference), text).offset;
    check_quote(check, "alone and plain", expected_text(reference), offset);
    check_quote(check, label, text, offset);
    free(label);
    free(text);
}

/* Whether `text` holds the token that `forced` repeats. */
static bool holds_token_of(const struct reference *forced, const char *text)
{
    char *period = text_copy_bytes(forced->text, text_period(forced->text));
    struct buffer token = {0};
    append_trimmed(&token, period);
    bool holds = strstr(text, buffer_text(&token)) != NULL;
    buffer_free(&token);
    free(period);
    return holds;
}

/* A model that is stuck in a loop repeats a phrase, whatever the bias. */
static bool repeats_one_token(const char *text)
{
    size_t period = text_period(text);
    return period > 0 && strcspn(text, " ") + 1 >= period;
}

static bool is_forced(struct check_context *check, int32_t topics)
{
    for (int32_t topic = 0; topic < topics; topic++) {
        const struct reference *own = reference_for(check, SAMPLING_FORCED, topic);
        if (own->text == NULL || !repeats_one_token(own->text)) {
            return false;
        }
        for (int32_t earlier = 0; earlier < topic; earlier++) {
            if (text_equal(own->text, reference_for(check, SAMPLING_FORCED, earlier)->text)) {
                return false;
            }
        }
    }
    return true;
}

static void forget(struct reference references[TOPIC_COUNT])
{
    for (size_t topic = 0; topic < TOPIC_COUNT; topic++) {
        reference_free(&references[topic]);
    }
}

bool references_can_force(struct check_context *check, int32_t topics)
{
    struct references *references = references_of(check->run);
    if (!(check->run->has & NEEDS_OPENAI)) {
        return false;
    }
    for (; references->forcing_attempt < COUNT_OF(first_forced_tokens);
         references->forcing_attempt++) {
        if (is_forced(check, topics)) {
            return true;
        }
        forget(references->all[SAMPLING_FORCED]);
    }
    return false;
}

bool reference_is_heard_in(const struct reference *other, const struct reference *own,
                           const struct probe *probe)
{
    return !holds_token_of(other, own->text) && holds_token_of(other, probe_text(probe));
}

void references_forget_unanswered(struct references *references)
{
    for (size_t sampling = 0; references != NULL && sampling < SAMPLING_COUNT; sampling++) {
        for (size_t topic = 0; topic < TOPIC_COUNT; topic++) {
            struct reference *reference = &references->all[sampling][topic];
            if (!reference->steady && reference->was_turned_away) {
                reference_free(reference);
            }
        }
    }
}

void references_destroy(struct references *references)
{
    for (size_t sampling = 0; references != NULL && sampling < SAMPLING_COUNT; sampling++) {
        forget(references->all[sampling]);
    }
    free(references);
}
