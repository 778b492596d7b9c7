#include "reports/result/check_result.h"

#include "reports/result/formatted.h"

#include <string.h>

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICT_COUNT] = {
        [VERDICT_PASS] = "pass",
        [VERDICT_WARN] = "warn",
        [VERDICT_FAIL] = "fail",
        [VERDICT_SKIP] = "skip",
        [VERDICT_INCONCLUSIVE] = "inconclusive",
    };
    return names[verdict];
}

const char *check_entry_finding(const struct check_entry *entry)
{
    return entry->finding != NULL ? entry->finding : entry->id;
}

const char *check_entry_verdict_name(const struct check_entry *entry)
{
    return entry->known ? "known" : verdict_name(entry->verdict);
}

void check_entry_free(struct check_entry *entry)
{
    struct evidence *evidence = &entry->evidence;
    for (size_t i = 0; i < evidence->timeline.count; i++) {
        free(evidence->timeline.items[i].what);
    }
    free(evidence->timeline.items);
    text_list_free(&evidence->observed);
    free(evidence->expected);
    free(evidence->usually);
    free(evidence->repeat);
    free(evidence->request);
    free(evidence->wire);
    free(evidence->trigger);
    free(evidence->scenario);
    free(evidence->curl);
    free(evidence->script);
    free(evidence->server_output);
    free(entry->finding);
    free(entry->id);
    free(entry->summary);
    *entry = (struct check_entry){0};
}

struct check_entry *check_result_add(struct check_result *result, const char *id,
                                     enum verdict verdict, const char *summary_format, ...)
{
    struct check_entry *entry = ARRAY_ADD(&result->checks);
    *entry = (struct check_entry){
        .id = text_copy(id), .verdict = verdict, .summary = FORMATTED(summary_format)};
    return entry;
}

const struct check_entry *check_result_find(const struct check_result *result, const char *id)
{
    for (size_t i = 0; i < result->checks.count; i++) {
        if (text_equal(result->checks.items[i].id, id)) {
            return &result->checks.items[i];
        }
    }
    return NULL;
}

size_t check_result_count(const struct check_result *result, enum verdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < result->checks.count; i++) {
        count += result->checks.items[i].verdict == verdict && !result->checks.items[i].known;
    }
    return count;
}

size_t check_result_count_known(const struct check_result *result)
{
    size_t count = 0;
    for (size_t i = 0; i < result->checks.count; i++) {
        count += result->checks.items[i].known;
    }
    return count;
}

bool check_result_decides(const struct check_result *result, const char *id)
{
    size_t length = strcspn(id, ":");
    for (size_t i = 0; i < result->checks.count; i++) {
        const struct check_entry *entry = &result->checks.items[i];
        if (entry->verdict != VERDICT_SKIP && entry->verdict != VERDICT_INCONCLUSIVE &&
            strcspn(entry->id, ":") == length && strncasecmp(entry->id, id, length) == 0) {
            return true;
        }
    }
    return false;
}

bool check_result_fails(const struct check_result *result, enum verdict verdict)
{
    return verdict == VERDICT_FAIL || (result->strict && verdict == VERDICT_WARN);
}

bool check_entry_fails(const struct check_result *result, const struct check_entry *entry)
{
    return !entry->known && check_result_fails(result, entry->verdict);
}

void check_result_free(struct check_result *result)
{
    for (size_t i = 0; i < result->checks.count; i++) {
        check_entry_free(&result->checks.items[i]);
    }
    free(result->checks.items);
    for (size_t i = 0; i < result->coverage.count; i++) {
        free(result->coverage.items[i].name);
        text_list_free(&result->coverage.items[i].refused);
        text_list_free(&result->coverage.items[i].untried);
    }
    free(result->coverage.items);
    text_list_free(&result->known_gone);
    text_list_free(&result->known_unchecked);
    *result = (struct check_result){0};
}
