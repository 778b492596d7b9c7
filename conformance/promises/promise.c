#include "conformance/promises/promise.h"

#include <assert.h>
#include <string.h>

const struct promise *promise_at(size_t index)
{
    static const struct promise *const tables[] = {ending_promises,    count_promises,
                                                   structure_promises, logprob_promises,
                                                   sampling_promises,  identity_promises};
    size_t count = 0;
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        for (const struct promise *promise = tables[table]; promise->name != NULL; promise++) {
            assert(count < MAX_PROMISES);
            if (count++ == index) {
                return promise;
            }
        }
    }
    return NULL;
}

size_t promise_index(const struct promise *promise)
{
    size_t index = 0;
    while (promise_at(index) != promise) {
        index++;
    }
    return index;
}

static bool is_listed(const char *names, const char *name)
{
    char *word = text_format(" %s ", name);
    bool is_found = strstr(names, word) != NULL;
    free(word);
    return is_found;
}

bool view_has_any(const struct exchange_view *view, const char *names)
{
    bool has = false;
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, view->body) {
        has |= !cJSON_IsNull(member) && !cJSON_IsFalse(member) && is_listed(names, member->string);
    }
    return has;
}

enum keeping kept_if(bool is_kept)
{
    return is_kept ? KEEPING_KEPT : KEEPING_BROKEN;
}
