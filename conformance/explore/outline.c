/* Changing an outline, and putting it into words. */
#include "conformance/explore/outline.h"

#include <string.h>

int32_t outline_ask(struct outline *outline, struct question question)
{
    outline->questions[outline->question_count] = question;
    return outline->question_count++;
}

int32_t outline_call(struct outline *outline, struct caller caller)
{
    outline->callers[outline->caller_count] = caller;
    return outline->caller_count++;
}

/* The next caller does not overtake those that this one waited for. */
void outline_drop_caller(struct outline *outline, int32_t index)
{
    struct caller *callers = outline->callers;
    if (callers[index].joins == JOINS_AFTER && index + 1 < outline->caller_count) {
        callers[index + 1].joins = JOINS_AFTER;
    }
    outline->caller_count--;
    memmove(&callers[index], &callers[index + 1],
            (size_t)(outline->caller_count - index) * sizeof *callers);
}

void question_drop_value(struct question *question, int32_t index)
{
    for (question->value_count--; index < question->value_count; index++) {
        question->values[index] = question->values[index + 1];
    }
}

const struct value *question_value_in_row(const struct question *question,
                                          const struct value *value)
{
    for (int32_t index = 0; index < question->value_count; index++) {
        if (values_share_row(question->values[index], value)) {
            return question->values[index];
        }
    }
    return NULL;
}

unsigned question_flags(const struct question *question)
{
    unsigned flags = 0;
    for (int32_t index = 0; index < question->value_count; index++) {
        flags |= question->values[index]->flags;
    }
    return flags;
}

const struct question *outline_question(const struct outline *outline, int32_t caller)
{
    return &outline->questions[outline->callers[caller].question];
}

static bool is_first_to_ask(const struct outline *outline, int32_t caller)
{
    bool is_first = true;
    for (int32_t earlier = 0; earlier < caller; earlier++) {
        is_first &= outline->callers[earlier].question != outline->callers[caller].question;
    }
    return is_first;
}

int32_t outline_value_count(const struct outline *outline)
{
    int32_t count = 0;
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        count +=
            is_first_to_ask(outline, caller) ? outline_question(outline, caller)->value_count : 0;
    }
    return count;
}

static bool has(const struct outline *outline, const struct value *value)
{
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct question *question = outline_question(outline, caller);
        for (int32_t index = 0; index < question->value_count; index++) {
            const struct value *own = question->values[index];
            if (value_stands_for(value, own, question->dialect)) {
                return true;
            }
        }
    }
    return false;
}

bool outline_covers(const struct outline *outline, const struct outline *part)
{
    bool has_all = outline_has_company(outline) || !outline_has_company(part);
    for (int32_t caller = 0; caller < part->caller_count; caller++) {
        const struct question *question = outline_question(part, caller);
        for (int32_t index = 0; has_all && index < question->value_count; index++) {
            has_all = has(outline, question->values[index]);
        }
    }
    return has_all;
}

int32_t outline_first_caller(const struct outline *outline, int32_t question)
{
    for (int32_t index = 0; index < outline->caller_count; index++) {
        if (outline->callers[index].question == question) {
            return index;
        }
    }
    return 0;
}

struct outline outline_isolate(const struct outline *outline, int32_t caller)
{
    struct outline alone = *outline;
    alone.caller_count = 0;
    for (int32_t index = 0; index < outline->caller_count; index++) {
        const struct caller *own = &outline->callers[index];
        if (own->question == outline->callers[MAX(caller, 0)].question) {
            outline_call(&alone, (struct caller){own->question, own->stream});
        }
    }
    return alone;
}

bool outline_has_company(const struct outline *outline)
{
    bool has_company = false;
    for (int32_t index = 0; index < outline->caller_count; index++) {
        const struct caller *caller = &outline->callers[index];
        has_company |= caller->copies > 1 ||
                       (index > 0 && caller->joins != JOINS_AFTER && caller->joins != JOINS_BEHIND);
    }
    return has_company;
}

static void describe_caller(struct buffer *out, const struct outline *outline, int32_t index,
                            const struct dialect *usual)
{
    const struct caller *caller = &outline->callers[index];
    const struct question *question = outline_question(outline, index);
    const char *kind = question->value_count > 0 ? "" : "ordinary ";
    if (!is_first_to_ask(outline, index) && caller->copies <= 1) {
        buffer_append_text(out, caller->stream ? "the same, streamed" : "the same, not streamed");
        return;
    }
    if (caller->copies > 1) {
        buffer_printf(out, "%d simultaneous %s%s", caller->copies, kind,
                      caller->stream ? "streams" : "requests");
    } else {
        buffer_printf(out, "%s %s%s", kind[0] != '\0' ? "an" : "a", kind,
                      caller->stream ? "stream" : "request");
    }
    if (question->dialect != usual) {
        buffer_printf(out, " to %s", question->dialect->plain_path);
    }
    for (int32_t value = 0; value < question->value_count; value++) {
        buffer_append_text(out, value > 0 ? " and " : " ");
        value_append_words(out, question->values[value], question->dialect);
    }
}

char *outline_describe(const struct outline *outline, const struct dialect *usual)
{
    static const char *const links[JOINING_COUNT] = {
        [JOINS_AFTER] = ", then ",
        [JOINS_PREFILL] = ", joined in prefill by ",
        [JOINS_DECODE] = ", joined in decode by ",
        [JOINS_AT_THE_END] = ", joined at its last token by ",
        [JOINS_BEHIND] = ", followed by ",
    };
    struct buffer text = {0};
    for (int32_t index = 0; index < outline->caller_count; index++) {
        buffer_append_text(&text, index > 0 ? links[outline->callers[index].joins] : "");
        describe_caller(&text, outline, index, usual);
    }
    buffer_append_text(&text, outline->is_fresh ? ", on prompts that are new to the server" : "");
    return buffer_take(&text);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void add_name(struct text_list *names, const char *name)
{
    if (!text_list_has(names, name)) {
        text_list_add(names, "%s", name);
    }
}

char *outline_key(const struct outline *outline, const struct dialect *usual)
{
    struct text_list names = {0};
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct question *question = outline_question(outline, caller);
        if (question->dialect != usual) {
            add_name(&names, question->dialect->name);
        }
        for (int32_t index = 0; index < question->value_count; index++) {
            add_name(&names, question->values[index]->name);
        }
    }
    if (outline_has_company(outline)) {
        add_name(&names, "together");
    }
    if (names.count > 1) {
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    }
    struct buffer key = {0};
    text_list_join(&key, &names, "+");
    buffer_append_text(&key, names.count == 0 ? "ordinary" : "");
    text_list_free(&names);
    return buffer_take(&key);
}
