/* That logprobs come, and are those of the answer. */
#include "conformance/promises/promise.h"

#include <ctype.h>
#include <string.h>

/* Rounding may leave a certain token just above 0. */
#define MOST_LOGPROB 1e-3

enum {
    MIN_SPELT_SPACES = 3,        /* a server that drops them spells a text without any rightly */
    USUAL_MOST_ALTERNATIVES = 5, /* that every API which has them allows */
};

/* -1 where no logprobs are asked for. */
static int64_t asked_alternatives(const struct exchange_view *view)
{
    const cJSON *logprobs = view_member(view, FEATURE_LOGPROBS);
    if (logprobs == NULL || cJSON_IsFalse(logprobs)) {
        return -1;
    }
    return cJSON_IsNumber(logprobs) ? logprobs->valueint
                                    : json_get_integer(view->body, "top_logprobs", 0);
}

/* An answer that is only a part of a character may have none. */
static enum keeping keeps_logprobs(const struct exchange_view *view)
{
    bool has_all = true;
    for (int32_t index = 0; index < record_choices(view->record); index++) {
        const struct choice *choice = &view->record->choices[index];
        has_all &= choice->tokens.count > 0 || choice->text.length == 0;
    }
    return asked_alternatives(view) >= 0 && view->record->answer[0] != '\0' &&
                   record_text(view->record)[0] != '\0'
               ? kept_if(has_all)
               : KEEPING_UNTOLD;
}

/* The most that any token has. */
static int64_t count_alternatives(const struct choice *choice)
{
    int64_t most = 0;
    for (int64_t index = 0, run = 0; (size_t)index < choice->tokens.count; index++) {
        run = choice->tokens.items[index].is_alternative ? run + 1 : 0;
        most = MAX(most, run);
    }
    return most;
}

static enum keeping keeps_alternatives(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    int64_t asked = asked_alternatives(view);
    return asked > 1 && asked <= USUAL_MOST_ALTERNATIVES && choice->tokens.count > 0 &&
                   !view_has_any(view, GRAMMARS NARROWING " tools logit_bias allowed_token_ids ")
               ? kept_if(count_alternatives(choice) >= asked)
               : KEEPING_UNTOLD;
}

/* A token that is likelier than one of the likeliest is among them. How a part of a character is
 * spelt is up to the server. */
static bool is_among_alternatives(const struct choice *choice, size_t at)
{
    const struct recorded_token *token = &choice->tokens.items[at];
    const char *word = token->text + strspn(token->text, " ");
    bool is_due = false;
    bool is_found = false;
    while (++at < choice->tokens.count && choice->tokens.items[at].is_alternative) {
        is_due |= token->logprob > choice->tokens.items[at].logprob + MOST_LOGPROB;
        is_found |= text_equal(choice->tokens.items[at].text, token->text);
    }
    for (const char *letter = word; *letter != '\0'; letter++) {
        is_due &= isalnum((unsigned char)*letter) != 0;
    }
    return is_found || !is_due;
}

/* The sampled token may come beside the alternatives that were asked for, and where no number is,
 * the server has its own. The first token of an echoed prompt has no logprob. */
static enum keeping keeps_logprobs_true(const struct exchange_view *view)
{
    int64_t asked = asked_alternatives(view);
    bool names_count =
        !cJSON_IsTrue(view_member(view, FEATURE_LOGPROBS)) || view_has_any(view, " top_logprobs ");
    bool is_true = true;
    for (int32_t index = 0; asked >= 0 && index < record_choices(view->record); index++) {
        const struct choice *choice = &view->record->choices[index];
        const char *text = buffer_text(&choice->text);
        for (size_t at = 0; at < choice->tokens.count; at++) {
            const struct recorded_token *token = &choice->tokens.items[at];
            is_true &= token->logprob <= MOST_LOGPROB || token->is_alternative ||
                       (at == 0 && view_has_any(view, " echo "));
            is_true &= token->is_alternative || is_among_alternatives(choice, at) ||
                       view_has_any(view, " tools stop ");
            for (const char *letter = token->text; *letter != '\0' && !token->is_alternative;
                 letter++) {
                while (*text != '\0' && !isalnum((unsigned char)*text)) {
                    text++;
                }
                text += *text == *letter;
            }
        }
        while (*text != '\0' && !isalnum((unsigned char)*text)) {
            text++;
        }
        is_true &= (!names_count || count_alternatives(choice) <= MAX(asked, 1) + 1) &&
                   (*text == '\0' || choice->tokens.count == 0 ||
                    view_has_any(view, " return_tokens_as_token_ids tools stop "));
    }
    return is_true ? KEEPING_UNTOLD : KEEPING_BROKEN;
}

static bool is_special(const char *token)
{
    return token[0] == '<' && text_ends_with(token, ">");
}

/* Reasoning may stand before the text, and special tokens anywhere. Servers differ on how to spell
 * a byte, so the text is held only as far as it is printable ASCII. */
static enum keeping keeps_spelling(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    struct buffer text = {0};
    struct buffer spelt = {0};
    record_append_trimmed(&text, buffer_text(&choice->text));
    size_t length = 0;
    int32_t spaces = 0;
    while (length < text.length && isprint((unsigned char)text.data[length]) &&
           text.data[length] != '<') {
        spaces += text.data[length++] == ' ';
    }
    buffer_truncate(&text, length);
    bool is_told = choice->tokens.count > 0 && spaces >= MIN_SPELT_SPACES &&
                   !view_has_any(view, " tools stop ");
    for (size_t at = 0; at < choice->tokens.count; at++) {
        const struct recorded_token *token = &choice->tokens.items[at];
        buffer_append_text(&spelt,
                           token->is_alternative || is_special(token->text) ? "" : token->text);
    }
    enum keeping keeping =
        is_told ? kept_if(strstr(buffer_text(&spelt), text.data) != NULL) : KEEPING_UNTOLD;
    buffer_free(&text);
    buffer_free(&spelt);
    return keeping;
}

const struct promise logprob_promises[] = {
    {"logprobs", "lacks its logprobs", keeps_logprobs, "logprobs", STRENGTH_PLAIN, RULE_COUNT,
     .is_apart_from_text = true},
    {"top-logprobs", "has fewer alternatives than were asked for", keeps_alternatives,
     "top_logprobs", STRENGTH_PLAIN, RULE_COUNT, .is_apart_from_text = true},
    {"true-logprobs", "has logprobs that are above 0, too many, or not those of its tokens",
     keeps_logprobs_true, NULL, STRENGTH_PLAIN, RULE_COUNT},
    {"spelling", "is not what the tokens of its logprobs spell", keeps_spelling,
     "logprobs that spell the text", STRENGTH_PLAIN, RULE_COUNT},
    {NULL},
};
