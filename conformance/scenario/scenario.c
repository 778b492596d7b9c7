/* A scenario's memory, and the placeholders of its bodies. */
#include "conformance/scenario/scenario.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_FILLER_WORDS = 2000000, /* over the longest context that a server has */
    MAX_NUMBERS = 3,
};

/* Each is one token in the common vocabularies. */
const char *const scenario_filler[16] = {"time", "year", "work", "life", "hand", "part",
                                         "case", "week", "home", "room", "fact", "book",
                                         "side", "kind", "head", "line"};

int32_t scenario_add(struct scenario *scenario, struct step step)
{
    step.copies = MAX(step.copies, 1);
    *ARRAY_ADD(&scenario->steps) = step;
    return (int32_t)scenario->steps.count;
}

void scenario_free(struct scenario *scenario)
{
    for (size_t index = 0; index < scenario->steps.count; index++) {
        free(scenario->steps.items[index].body);
        free(scenario->steps.items[index].header);
    }
    free(scenario->steps.items);
    free(scenario->id);
    free(scenario->summary);
    free(scenario->trigger);
    free(scenario->failure.detail);
    *scenario = (struct scenario){0};
}

void scenario_append_filler(struct buffer *out, int32_t words, uint32_t seed)
{
    for (int32_t word = 0; word < words; word++) {
        seed = (seed * 1103515245U + 12345U) & INT32_MAX;
        buffer_append_text(out, scenario_filler[(seed >> 16) % COUNT_OF(scenario_filler)]);
        buffer_append_char(out, ' ');
    }
}

static void append_escaped(struct buffer *out, const char *text, size_t length)
{
    struct buffer quoted = {0};
    json_write_string(&quoted, text, length);
    buffer_append(out, quoted.data + 1, quoted.length - 2);
    buffer_free(&quoted);
}

static const char *skip_characters(const char *text, int64_t count)
{
    for (; *text != '\0' && count > 0; count--) {
        do {
            text++;
        } while ((*text & 0xC0) == 0x80);
    }
    return text;
}

static void append_slice(struct buffer *out, const char *text, int64_t percent, int64_t count)
{
    int64_t characters = 0;
    for (const char *at = text; *at != '\0'; at = skip_characters(at, 1)) {
        characters++;
    }
    const char *start = skip_characters(text, characters * MIN(percent, 100) / 100);
    start = *start != '\0' ? start : "~"; /* since an empty stop string or message is not valid */
    append_escaped(out, start, (size_t)(skip_characters(start, count) - start));
}

/* If `text` is "{{NAME", `count` numbers and "}}", gives what follows; else NULL. */
static const char *match(const char *text, const char *name, int count, int64_t *numbers)
{
    if (!text_starts_with(text + 2, name)) {
        return NULL;
    }
    text += 2 + strlen(name);
    for (int index = 0; index < count; index++) {
        if (text[0] != ' ' || !isdigit((unsigned char)text[1])) {
            return NULL;
        }
        char *end = NULL;
        numbers[index] = strtoll(text, &end, 10);
        text = end;
    }
    return text_starts_with(text, "}}") ? text + 2 : NULL;
}

static const char *append_bytes(struct buffer *out, const char *text)
{
    const char *digits = text + strlen("{{bytes ");
    size_t length = strspn(digits, "0123456789abcdef");
    if (length % 2 != 0 || !text_starts_with(digits + length, "}}")) {
        return NULL;
    }
    for (size_t at = 0; at < length; at += 2) {
        buffer_append_char(out, (char)strtol((char[]){digits[at], digits[at + 1], 0}, NULL, 16));
    }
    return digits + length + 2;
}

/* Gives what follows the placeholder at `text`, or NULL if there is none. */
static const char *fill_in(struct buffer *out, const char *text,
                           const struct scenario_values *values, int32_t *words)
{
    int64_t numbers[MAX_NUMBERS] = {0};
    const char *rest = match(text, "model", 0, numbers);
    const char *word = values->model;
    if (rest == NULL) {
        rest = match(text, "fresh", 0, numbers);
        word = values->fresh;
    }
    if (rest != NULL) {
        append_escaped(out, word != NULL ? word : "", word != NULL ? strlen(word) : 0);
        return rest;
    }
    rest = match(text, "filler", 2, numbers);
    if (rest != NULL) {
        int32_t count = (int32_t)MIN(numbers[0], MAX_FILLER_WORDS - *words);
        scenario_append_filler(out, count, (uint32_t)numbers[1]);
        *words += count;
        return rest;
    }
    rest = match(text, "slice", 3, numbers);
    if (rest != NULL) {
        bool is_known = numbers[0] >= 1 && (uint64_t)numbers[0] <= values->text_count;
        const char *answer = is_known ? values->texts[numbers[0] - 1] : NULL;
        append_slice(out, answer != NULL ? answer : "", numbers[1], numbers[2]);
        return rest;
    }
    return text_starts_with(text, "{{bytes ") ? append_bytes(out, text) : NULL;
}

int32_t scenario_expand(struct buffer *out, const char *body, const struct scenario_values *values)
{
    int32_t words = 0;
    while (*body != '\0') {
        const char *rest = text_starts_with(body, "{{") ? fill_in(out, body, values, &words) : NULL;
        if (rest == NULL) {
            buffer_append_char(out, *body);
        }
        body = rest != NULL ? rest : body + 1;
    }
    return words;
}
