#include "conformance/judges/score.h"

#include "lib/base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static char *text_of(const cJSON *entry)
{
    const char *text = json_get_text(entry, "decoded_token");
    return text_copy(text != NULL ? text : "");
}

static bool read_token(struct score *score, const cJSON *id, const cJSON *entries)
{
    char key[32];
    snprintf(key, sizeof key, "%d", id->valueint);
    const cJSON *own = json_get(entries, key);
    double logprob = json_get_number(own, "logprob", NAN);
    if (isnan(logprob)) {
        return false;
    }
    struct scored_token token = {text_of(own), logprob, NULL, logprob};
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, entries) {
        if (json_get_number(entry, "logprob", NAN) > token.first_logprob) {
            free(token.first_choice);
            token.first_choice = text_of(entry);
            token.first_logprob = json_get_number(entry, "logprob", NAN);
        }
    }
    *ARRAY_ADD(&score->tokens) = token;
    return true;
}

/* A model may write "ab", "c" where a tokenizer makes "a", "bc". And a server may have trimmed the
 * space before an answer's first word. */
static void mark_resplit(struct score *score)
{
    struct buffer whole = {0};
    for (size_t index = 0; index < score->tokens.count; index++) {
        buffer_append_text(&whole, score->tokens.items[index].text);
    }
    size_t offset = 0;
    size_t resplit_end = 0;
    for (size_t index = 0; index < score->tokens.count; index++) {
        struct scored_token *token = &score->tokens.items[index];
        const char *first = token->first_choice;
        if (first != NULL && index == 0) {
            first += strspn(first, " \n");
        }
        if (first != NULL && (first[0] != '\0' || token->first_choice[0] != '\0') &&
            text_starts_with(buffer_text(&whole) + offset, first)) {
            resplit_end = MAX(resplit_end, offset + strlen(first) + 1);
        }
        token->is_resplit =
            offset + 1 < resplit_end || (offset + 1 == resplit_end && token->first_choice != NULL);
        offset += strlen(token->text);
    }
    buffer_free(&whole);
}

bool score_read(struct score *score, const cJSON *ids, const cJSON *prompt_logprobs,
                struct error *error)
{
    if (!cJSON_IsArray(prompt_logprobs) ||
        cJSON_GetArraySize(prompt_logprobs) != cJSON_GetArraySize(ids)) {
        return error_set(error, "its reply has no `prompt_logprobs` for each token");
    }
    const cJSON *entries = cJSON_GetArrayItem(prompt_logprobs, score->prompt_tokens);
    for (const cJSON *id = cJSON_GetArrayItem(ids, score->prompt_tokens);
         id != NULL && entries != NULL; id = id->next, entries = entries->next) {
        if (!read_token(score, id, entries)) {
            return error_set(error, "its `prompt_logprobs` lack token %d", id->valueint);
        }
    }
    if (!score->has_own_tokens) {
        mark_resplit(score);
    }
    return true;
}

double scored_token_gap(const struct scored_token *token)
{
    return token->is_resplit ? 0 : token->first_logprob - token->logprob;
}

void score_destroy(struct score *score)
{
    if (score == NULL) {
        return;
    }
    for (size_t index = 0; index < score->tokens.count; index++) {
        free(score->tokens.items[index].text);
        free(score->tokens.items[index].first_choice);
    }
    free(score->tokens.items);
    free(score);
}
