#include "lib/measure/slo.h"

#include "lib/base/text.h"
#include "lib/base/units.h"

#include <string.h>

static const char *const names[LATENCY_COUNT] = {
    [LATENCY_TTFT] = "ttft", [LATENCY_TPOT] = "tpot", [LATENCY_ITL] = "itl",
    [LATENCY_E2E] = "e2e",   [LATENCY_TTFA] = "ttfa",
};

const char *latency_name(enum latency latency)
{
    return names[latency];
}

static bool parse_limit(const char *text, struct slo *slo, struct error *error)
{
    size_t length = strcspn(text, ":");
    for (int i = 0; i < LATENCY_COUNT && text[length] != '\0'; i++) {
        if (strlen(names[i]) == length && strncasecmp(text, names[i], length) == 0) {
            if (slo->limit_ns[i] > 0) {
                return error_set(error, "%s is limited twice", names[i]);
            }
            return units_parse_duration(text + length + 1, &slo->limit_ns[i], error) &&
                   (slo->limit_ns[i] > 0 || error_set(error, "no request can meet '%s'", text));
        }
    }
    return error_set(
        error, "'%s' is not a limit on ttft, ttfa, tpot, itl or e2e, such as ttft:500ms", text);
}

bool slo_parse(const char *text, struct slo *slo, struct error *error)
{
    struct text_list limits = {0};
    text_list_split(&limits, text, ',');
    bool parsed = limits.count > 0 || parse_limit(text, slo, error);
    for (size_t i = 0; parsed && i < limits.count; i++) {
        parsed = parse_limit(limits.items[i], slo, error);
    }
    text_list_free(&limits);
    return parsed;
}

bool slo_is_set(const struct slo *slo)
{
    return memcmp(slo, &(struct slo){0}, sizeof *slo) != 0;
}

void slo_append(struct buffer *out, const struct slo *slo)
{
    const char *separator = "";
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (slo->limit_ns[i] > 0) {
            buffer_printf(out, "%s%s %s", separator, names[i],
                          units_duration(slo->limit_ns[i]).text);
            separator = ", ";
        }
    }
}
