#include "bench/workload/timestamp.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* In 2001. As ms from the start of a trace, it would be eleven days. */
#define EARLIEST_EPOCH_S 1e9
#define MAX_S INT64_C(9000000000)

static const char *const date_spellings[] = {"%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y",
                                             "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"};

/* NULL unless every spelling that fits gives the same day. */
static const char *read_date(const char *text, struct tm *date, bool *is_ambiguous)
{
    const char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(date_spellings); i++) {
        struct tm parts = {0};
        const char *rest = strptime(text, date_spellings[i], &parts);
        /* %Y would also take the 31 of 31/01/24 as a year. */
        if (rest != NULL && parts.tm_year >= 70) {
            *is_ambiguous |= found != NULL && parts.tm_yday != date->tm_yday;
            *date = parts;
            found = rest + strspn(rest, "T, ");
            if (text_starts_with(date_spellings[i], "%Y")) {
                break; /* no other can fit, and trying them is most of the time that a trace takes
                        */
            }
        }
    }
    return *is_ambiguous ? NULL : found;
}

static const char *read_fraction(const char *text, int64_t *fraction_ns)
{
    *fraction_ns = 0;
    if (*text != '.' && *text != ',') {
        return text;
    }
    int64_t place_ns = NS_PER_S / 10;
    for (text++; *text >= '0' && *text <= '9'; text++) {
        *fraction_ns += (*text - '0') * place_ns;
        place_ns /= 10;
    }
    return text;
}

static bool read_moment(const char *text, int64_t *time_ns, bool *is_ambiguous)
{
    struct tm parts = {0};
    const char *rest = read_date(text, &parts, is_ambiguous);
    rest = rest != NULL ? strptime(rest, "%H:%M:%S", &parts) : NULL;
    if (rest == NULL) {
        return false;
    }
    int64_t fraction_ns = 0;
    rest = read_fraction(rest, &fraction_ns);
    rest += strspn(rest, " ");
    if (strcasecmp(rest, "AM") == 0 || strcasecmp(rest, "PM") == 0) {
        parts.tm_hour = parts.tm_hour % 12 + (strcasecmp(rest, "PM") == 0 ? 12 : 0);
    } else if (*rest != '\0' && strcmp(rest, "UTC") != 0) {
        rest = strptime(rest, "%z", &parts);
        if (rest == NULL || *rest != '\0') {
            return false;
        }
    }
    long offset_s = parts.tm_gmtoff;
    int64_t time_s = timegm(&parts) - offset_s;
    *time_ns = MIN(time_s, MAX_S) * NS_PER_S + fraction_ns;
    return time_s < MAX_S;
}

bool timestamp_is_epoch(long double number)
{
    return number >= EARLIEST_EPOCH_S;
}

bool timestamp_from_number(long double number, int64_t unit_ns, int64_t *time_ns,
                           struct error *error)
{
    if (timestamp_is_epoch(number)) {
        for (unit_ns = NS_PER_S;
             unit_ns > 1 && number * unit_ns >= MAX_S * (long double)NS_PER_S;) {
            unit_ns /= 1000;
        }
    }
    long double exact_ns = number * unit_ns;
    if (!(exact_ns >= 0 && exact_ns < MAX_S * (long double)NS_PER_S) || unit_ns == 0) {
        return error_set(error, "%.15Lg is not a time", number);
    }
    *time_ns = llroundl(exact_ns);
    return true;
}

bool timestamp_parse(const char *text, int64_t *time_ns, struct error *error)
{
    char *end = NULL;
    long double seconds = strtold(text, &end);
    if (end != text && *end == '\0') {
        if (!(seconds >= 0 && seconds < MAX_S)) {
            return error_set(error, "%.40s is not a time in seconds", text);
        }
        *time_ns = llroundl(seconds * NS_PER_S);
        return true;
    }
    /* A decimal comma, unless it could be one between thousands. */
    if (end != text && *end == ',' && strlen(end + 1) != 3 && seconds >= 0 && seconds < MAX_S &&
        *read_fraction(end, time_ns) == '\0') {
        *time_ns += llroundl(seconds * NS_PER_S);
        return true;
    }
    bool is_ambiguous = false;
    if (read_moment(text, time_ns, &is_ambiguous)) {
        return true;
    }
    if (is_ambiguous) {
        return error_set(error,
                         "'%.40s' could have the day or the month first: write it like "
                         "2024-01-31 18:15:46",
                         text);
    }
    return error_set(error,
                     "'%.40s' is not a time: write seconds, like 12.5, or "
                     "2024-01-31 18:15:46",
                     text);
}
