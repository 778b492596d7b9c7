/* That an answer is the one to its own prompt. */
#include "conformance/judges/comparison.h"
#include "conformance/promises/promise.h"

#include <string.h>

/* Only a copy comes this near to another text's embedding. */
#define COPIED_COSINE 0.99999

static enum keeping keeps_echo(const struct exchange_view *view)
{
    const char *prompt = json_get_text(view->body, "prompt");
    if (prompt == NULL || !json_get_bool(view->body, "echo", false) ||
        view->record->ask.filler_words > TOKENS_MIN_OWN_CAP * 4) {
        return KEEPING_UNTOLD;
    }
    const char *found = strstr(record_text(view->record), prompt);
    /* A model may come back to its prompt, but seldom starts its answer with all of it. */
    return kept_if(found != NULL && (strlen(prompt) < MIN_DISTINCT_BYTES ||
                                     !text_starts_with(found + strlen(prompt), prompt)));
}

/* A request's own id, sent in a header, may come back as that of the reply. */
static enum keeping keeps_own_id(const struct exchange_view *view)
{
    const char *id = view->record->facts->id;
    bool is_shared = false;
    FOR_EACH_RECORD (other, view->record->history) {
        is_shared |= other->number < view->record->number && text_equal(other->facts->id, id);
    }
    return is_shared && id != NULL && id[0] != '\0' && view->step->header == NULL &&
                   !view_has_any(view, " request_id rid id ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

static enum keeping keeps_to_itself(const struct exchange_view *view)
{
    bool is_foreign = false;
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        is_foreign |= strstr(view->record->answer, topic_marker(topic)) != NULL &&
                      strstr(view->record->body, topic_marker(topic)) == NULL;
    }
    return is_foreign ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

/* A server that answers from a cache under too short a key gives the other prompt's count too. */
static enum keeping keeps_own_answer(const struct exchange_view *view)
{
    const struct record *record = view->record;
    if (view->other == NULL || view->step->relation != RELATION_OTHER) {
        return KEEPING_UNTOLD;
    }
    bool is_same = strlen(record->answer) >= MIN_DISTINCT_BYTES &&
                   text_equal(record->answer, view->other->answer) &&
                   record->facts->usage.input > 0 &&
                   record->facts->usage.input == view->other->facts->usage.input;
    return is_same ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

/* Within one list, equal prompts get equal greedy answers, and only they get equal embeddings. */
static enum keeping keeps_choices_apart(const struct exchange_view *view)
{
    const cJSON *list = view_member(view, FEATURE_BATCH);
    const cJSON *prompt = cJSON_GetArrayItem(list, 0);
    if (!cJSON_IsString(prompt) || view_member(view, FEATURE_CHOICES) != NULL ||
        view_samples(view)) {
        return KEEPING_UNTOLD;
    }
    const struct choice *first = &view->record->choices[0];
    bool is_right = true;
    for (int32_t index = 1; index < record_choices(view->record); index++) {
        const struct choice *choice = &view->record->choices[index];
        bool has_same_prompt = cJSON_Compare(prompt, cJSON_GetArrayItem(list, index), true);
        if (view->dialect->generates) {
            is_right &= !has_same_prompt || buffer_equal(&first->text, &choice->text);
        } else {
            double cosine = choice_cosine(first, choice);
            is_right &= has_same_prompt ? cosine >= SAME_EMBEDDING_COSINE : cosine < COPIED_COSINE;
        }
    }
    return is_right ? KEEPING_UNTOLD : KEEPING_BROKEN;
}

const struct promise identity_promises[] = {
    {"echo", "does not hold its prompt once", keeps_echo, "echo", STRENGTH_PLAIN, RULE_COUNT},
    {"id", "has the id of another", keeps_own_id, NULL, STRENGTH_PLAIN, RULE_COUNT, DOUBTFUL,
     .is_apart_from_text = true},
    {"isolation", "holds a name that only another request's prompt has", keeps_to_itself, NULL,
     STRENGTH_PLAIN, RULE_ORDER_ISOLATION, DOUBTFUL},
    {"own-answer", "is that to another prompt", keeps_own_answer, NULL, STRENGTH_LATE, RULE_COUNT},
    {"own-choices", "has unlike choices for one prompt, or the same one for two",
     keeps_choices_apart, NULL, STRENGTH_LATE, RULE_ORDER_INDICES},
    {NULL},
};
