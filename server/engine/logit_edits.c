#include "server/engine/logit_edits.h"

#include "lib/base/memory.h"

#include <math.h>
#include <string.h>

/* Why a token is edited. */
struct token_counts {
    int32_t token;
    float bias;
    int32_t times_generated;
    bool in_prompt;
    bool is_stop;
};

struct logit_edits {
    ARRAY_OF(struct token_counts) counts; /* by rising token */
    ARRAY_OF(struct logit_edit) list;     /* one for each of those */
    float presence_penalty;
    float frequency_penalty;
    bool penalises_repetition;
    int32_t min_tokens;
    bool bans_stops;
};

static void refresh(struct logit_edits *edits, size_t index)
{
    const struct token_counts *entry = &edits->counts.items[index];
    bool generated = entry->times_generated > 0;
    float add = entry->bias - edits->frequency_penalty * (float)entry->times_generated -
                (generated ? edits->presence_penalty : 0.0F);
    edits->list.items[index] = (struct logit_edit){
        .token = entry->token,
        .add = entry->is_stop && edits->bans_stops ? -INFINITY : add,
        .seen = edits->penalises_repetition && (generated || entry->in_prompt),
    };
}

static void refresh_all(struct logit_edits *edits)
{
    ARRAY_RESERVE(&edits->list, edits->counts.count);
    edits->list.count = edits->counts.count;
    for (size_t index = 0; index < edits->counts.count; index++) {
        refresh(edits, index);
    }
}

/* The index of the token's counts, or where it would go. */
static size_t locate(const struct logit_edits *edits, int32_t token)
{
    size_t low = 0;
    size_t high = edits->counts.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (edits->counts.items[middle].token < token) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* A token's reasons to be edited, as bits. */
enum {
    BIASED = 1,
    BANNED = 2,
    IN_PROMPT = 4,
};

struct marks {
    uint8_t *items; /* by token */
    size_t count;
    size_t capacity;
};

static void mark(struct marks *marks, int32_t token, uint8_t reason)
{
    size_t needed = (size_t)token + 1;
    if (marks->items == NULL || needed > marks->count) {
        ARRAY_RESERVE(marks, needed);
        memset(marks->items + marks->count, 0, needed - marks->count);
        marks->count = needed;
    }
    marks->items[token] |= reason;
}

/* This runs on the HTTP loop for each choice, so a long prompt is marked off and never sorted. */
static void tally_request(struct logit_edits *edits, const struct generation_request *request)
{
    struct marks marks = {0};
    for (int32_t index = 0; index < request->bias_count; index++) {
        mark(&marks, request->biases[index].token, BIASED);
    }
    for (int32_t index = 0; edits->bans_stops && index < request->stop_token_count; index++) {
        mark(&marks, request->stop_tokens[index], BANNED);
    }
    for (int32_t index = 0; edits->penalises_repetition && index < request->prompt_length;
         index++) {
        mark(&marks, request->prompt[index], IN_PROMPT);
    }
    ARRAY_RESERVE(&edits->counts, 1);
    for (size_t token = 0; token < marks.count; token++) {
        if (marks.items[token] != 0) {
            *ARRAY_ADD(&edits->counts) =
                (struct token_counts){.token = (int32_t)token,
                                      .in_prompt = (marks.items[token] & IN_PROMPT) != 0,
                                      .is_stop = (marks.items[token] & BANNED) != 0};
        }
    }
    free(marks.items);
    for (int32_t index = 0; index < request->bias_count; index++) {
        const struct token_bias *bias = &request->biases[index];
        edits->counts.items[locate(edits, bias->token)].bias = bias->bias;
    }
}

struct logit_edits *logit_edits_create(const struct generation_request *request)
{
    struct logit_edits edits = {
        .presence_penalty = request->presence_penalty,
        .frequency_penalty = request->frequency_penalty,
        .penalises_repetition = request->sampling.repetition_penalty != 1.0F,
        .min_tokens = request->min_tokens,
        .bans_stops = request->min_tokens > 0,
    };
    bool needed = logit_edits_need_tokens(&edits) || edits.bans_stops || request->bias_count > 0;
    if (request->embed || !needed) {
        return NULL;
    }
    tally_request(&edits, request);
    refresh_all(&edits);
    return memory_copy(&edits, 1, sizeof edits);
}

struct logit_edits *logit_edits_copy(const struct logit_edits *edits)
{
    if (edits == NULL) {
        return NULL;
    }
    struct logit_edits *copy = memory_copy(edits, 1, sizeof *edits);
    size_t count = edits->counts.count;
    copy->counts.items = memory_copy(edits->counts.items, count, sizeof *edits->counts.items);
    copy->list.items = memory_copy(edits->list.items, count, sizeof *edits->list.items);
    copy->counts.capacity = copy->list.capacity = count;
    return copy;
}

void logit_edits_destroy(struct logit_edits *edits)
{
    if (edits != NULL) {
        free(edits->counts.items);
        free(edits->list.items);
        free(edits);
    }
}

bool logit_edits_need_tokens(const struct logit_edits *edits)
{
    return edits->penalises_repetition || edits->presence_penalty != 0.0F ||
           edits->frequency_penalty != 0.0F;
}

static void insert(struct logit_edits *edits, size_t index, int32_t token)
{
    size_t after = edits->counts.count - index;
    (void)ARRAY_ADD(&edits->counts);
    (void)ARRAY_ADD(&edits->list);
    struct token_counts *entry = &edits->counts.items[index];
    struct logit_edit *edit = &edits->list.items[index];
    memmove(entry + 1, entry, after * sizeof *entry);
    memmove(edit + 1, edit, after * sizeof *edit);
    *entry = (struct token_counts){.token = token};
}

void logit_edits_count_token(struct logit_edits *edits, int32_t token)
{
    if (!logit_edits_need_tokens(edits)) {
        return;
    }
    size_t index = locate(edits, token);
    if (index == edits->counts.count || edits->counts.items[index].token != token) {
        insert(edits, index, token);
    }
    edits->counts.items[index].times_generated++;
    refresh(edits, index);
}

void logit_edits_attach(struct logit_edits *edits, int32_t generated, struct logit_rules *rules)
{
    if (edits->bans_stops && generated >= edits->min_tokens) {
        edits->bans_stops = false;
        refresh_all(edits);
    }
    rules->edits = edits->list.items;
    rules->edit_count = (int32_t)edits->list.count;
}
