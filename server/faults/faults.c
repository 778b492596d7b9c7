/* Which faults were chosen, with what settings, and which of them a request draws. */
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "server/faults/fault.h"

#include <string.h>

#define FAULT_HEADER "X-Weir-Fault"

enum {
    /* A random position is early, so that short answers reach it too. */
    FIRST_RANDOM_AT = 1,
    LAST_RANDOM_AT = 6,
    DEFAULT_SEED = 1,
};

static const struct {
    enum fault_family family;
    const struct fault_row *rows;
} tables[] = {
    {FAMILY_FAULTS, hang_faults},        {FAMILY_FAULTS, disconnect_faults},
    {FAMILY_FAULTS, order_faults},       {FAMILY_FAULTS, stream_faults},
    {FAMILY_FAULTS, part_faults},        {FAMILY_FAULTS, api_faults},
    {FAMILY_FAULTS, load_faults},        {FAMILY_FAULTS, option_faults},
    {FAMILY_FAULTS, answer_faults},      {FAMILY_FAULTS, ageing_faults},
    {FAMILY_ODDITIES, event_oddities},   {FAMILY_ODDITIES, json_oddities},
    {FAMILY_ODDITIES, framing_oddities}, {FAMILY_ODDITIES, service_oddities},
};

static const struct {
    const char *noun;
    const char *list_option;
} families[] = {
    [FAMILY_FAULTS] = {"fault", "--list-faults"},
    [FAMILY_ODDITIES] = {"oddity", "--list-oddities"},
};

/* NULL past the last. */
static const struct fault_row *row_at(enum fault_family family, size_t index)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct fault_row *row = tables[i].rows; row->name != NULL; row++) {
            if (tables[i].family == family && index-- == 0) {
                return row;
            }
        }
    }
    return NULL;
}

static bool acts_on(const struct fault_row *row, const struct dialect *dialect)
{
    return row->needs == 0 || (row->needs & dialect->features) != 0;
}

void faults_list(enum fault_family family, FILE *stream)
{
    const struct fault_row *row = NULL;
    for (size_t i = 0; (row = row_at(family, i)) != NULL; i++) {
        fprintf(stream, "%-25s %s", row->name, row->summary);
        if (row->keys != NULL) {
            fprintf(stream, " [%s]", row->keys);
        }
        const char *before = " apis=";
        for (size_t api = 0; served_dialect_at(api) != NULL; api++) {
            if (acts_on(row, served_dialect_at(api))) {
                fprintf(stream, "%s%s", before, served_dialect_at(api)->name);
                before = ",";
            }
        }
        fputc('\n', stream);
    }
}

static const struct fault_row *find_row(enum fault_family family, const char *name,
                                        struct error *error)
{
    ARRAY_OF(const char *) names = {0};
    const struct fault_row *row = NULL;
    while ((row = row_at(family, names.count)) != NULL && !text_equal(row->name, name)) {
        *ARRAY_ADD(&names) = row->name;
    }
    const char *nearest = row == NULL ? text_nearest(name, names.items, names.count) : NULL;
    if (nearest != NULL) {
        error_format(error, "there is no %s '%s'; did you mean '%s'?", families[family].noun, name,
                     nearest);
    } else if (row == NULL) {
        error_format(error, "there is no %s '%s'; weir serve %s lists them", families[family].noun,
                     name, families[family].list_option);
    }
    free(names.items);
    return row;
}

static bool row_takes(const struct fault_row *row, const char *key)
{
    char *keys = text_format(",%s", row->keys != NULL ? row->keys : "");
    char *wanted = text_format(",%s=", key);
    bool takes = strstr(keys, wanted) != NULL;
    free(wanted);
    free(keys);
    return takes;
}

static bool set_key(struct fault *fault, const char *key, const char *value, struct error *error)
{
    const struct fault_row *row = fault->row;
    if (text_equal(key, "probability") || text_equal(key, "p")) {
        return units_parse_fraction(value, &fault->probability, error);
    }
    if (text_equal(key, "seed")) {
        int64_t seed = 0;
        bool valid = units_parse_integer(value, 0, INT64_MAX, &seed, error);
        fault->random = random_stream((uint64_t)seed, row->name);
        return valid;
    }
    if (!row_takes(row, key)) {
        return error_set(error, "%s does not take this key; it takes probability, seed%s%s",
                         row->name, row->keys != NULL ? " and " : "",
                         row->keys != NULL ? row->keys : "");
    }
    if (text_equal(key, "delay")) {
        return units_parse_duration(value, &fault->delay_ns, error);
    }
    if (text_equal(key, "member")) {
        return (value[0] != '\0' && (size_t)snprintf(fault->member, sizeof fault->member, "%s",
                                                     value) < sizeof fault->member) ||
               error_set(error, "name a member of a request, such as top_k");
    }
    if (text_equal(key, "at")) {
        fault->at = AT_RANDOM;
        return text_equal(value, "random") ||
               units_parse_integer(value, 0, INT32_MAX, &fault->at, error);
    }
    int64_t *number = text_equal(key, "n") ? &fault->n : &fault->size;
    return units_parse_integer(value, 1, INT32_MAX, number, error);
}

static bool set_keys(struct fault *fault, const char *text, struct error *error)
{
    struct text_list pairs = {0};
    text_list_split(&pairs, text, ',');
    bool valid = true;
    for (size_t i = 0; valid && i < pairs.count; i++) {
        char *value = pairs.items[i];
        const char *key = strsep(&value, "=");
        valid = value != NULL ? set_key(fault, key, value, error) || error_wrap(error, "%s", key)
                              : error_set(error, "'%s' is not of the form key=value", key);
    }
    text_list_free(&pairs);
    return valid;
}

static bool parse_fault(enum fault_family family, const char *text, struct fault *fault,
                        struct error *error)
{
    size_t name_length = strcspn(text, ":");
    char *name = text_copy_bytes(text, name_length);
    const struct fault_row *row = find_row(family, name, error);
    free(name);
    if (row == NULL) {
        return false;
    }
    *fault = (struct fault){row, 1, .random = random_stream(DEFAULT_SEED, row->name)};
    return set_keys(fault, row->keys != NULL ? row->keys : "", error) &&
           (text[name_length] == '\0' || set_keys(fault, text + name_length + 1, error));
}

struct faults *faults_create(void)
{
    return MEMORY_NEW(struct faults, 1);
}

void faults_destroy(struct faults *faults)
{
    buffer_free(&faults->stale_text);
    cJSON_Delete(faults->last_messages);
    free(faults->chosen.items);
    free(faults);
}

bool faults_add(struct faults *faults, enum fault_family family, const char *text,
                struct error *error)
{
    struct fault fault;
    if (!parse_fault(family, text, &fault, error)) {
        enum fault_family other = family == FAMILY_FAULTS ? FAMILY_ODDITIES : FAMILY_FAULTS;
        struct error neither;
        if (parse_fault(other, text, &fault, &neither)) {
            error_format(error, "%s goes with --%s", fault.row->name, families[other].noun);
        }
        return false;
    }
    *ARRAY_ADD(&faults->chosen) = fault;
    return true;
}

void faults_allow_header(struct faults *faults)
{
    faults->header_allowed = true;
}

static void draw(struct fault *fault, struct proxy *proxy)
{
    if (fault->row->side_effect != NULL) {
        struct injection *side_effect = ARRAY_ADD(&proxy->injections);
        *side_effect = (struct injection){*fault, proxy, proxy->faults};
        side_effect->fault.row = fault->row->side_effect;
    }
    if (random_unit(&fault->random) >= fault->probability ||
        !acts_on(fault->row, proxy->outlet->endpoint->dialect)) {
        return;
    }
    struct injection *injection = ARRAY_ADD(&proxy->injections);
    *injection = (struct injection){*fault, proxy, proxy->faults};
    if (fault->at == AT_RANDOM) {
        injection->fault.at = random_between(&fault->random, FIRST_RANDOM_AT, LAST_RANDOM_AT);
    }
    http_annotate(proxy->outlet->exchange, "fault=%s", fault->row->name);
}

bool faults_choose(struct faults *faults, struct proxy *proxy, struct error *error)
{
    const char *header =
        faults->header_allowed ? http_header(proxy->outlet->exchange, FAULT_HEADER) : NULL;
    if (header != NULL) {
        struct fault fault;
        struct error as_oddity;
        if (!parse_fault(FAMILY_FAULTS, header, &fault, error) &&
            !parse_fault(FAMILY_ODDITIES, header, &fault, &as_oddity)) {
            return error_wrap(error, FAULT_HEADER);
        }
        /* The same header must not draw the same lot for every request. */
        fault.random.state = random_hash(fault.random.state, (uint64_t)faults->admitted_count);
        draw(&fault, proxy);
    }
    for (size_t i = 0; i < faults->chosen.count; i++) {
        draw(&faults->chosen.items[i], proxy);
    }
    return true;
}

static bool edit_gauges(struct outlet_filter *filter, struct engine_gauges *gauges)
{
    struct faults *faults = (struct faults *)filter;
    for (const struct proxy *each = faults->admitted; each != NULL; each = each->next) {
        gauges->waiting += each->waiting && !each->cut;
        gauges->running += each->cut && each->outlet->work == NULL;
    }
    gauges->running += faults->leaked_slots;
    if (faults->cache_stuck) {
        gauges->pages_held = (int64_t)(STUCK_CACHE_SHARE * (double)gauges->pages_total);
    }
    for (size_t i = 0; i < faults->chosen.count; i++) {
        struct injection injection = {faults->chosen.items[i], .faults = faults};
        if (injection.fault.row->gauges != NULL &&
            !injection.fault.row->gauges(&injection, gauges)) {
            return false;
        }
    }
    return true;
}

struct outlet_filter *faults_start(struct faults *faults, struct event_base *base,
                                   const struct engine_gauges *gauges)
{
    faults->filter = proxy_filter;
    faults->filter.edit_gauges = edit_gauges;
    faults->base = base;
    faults->capacity = *gauges;
    return faults->chosen.count > 0 || faults->header_allowed ? &faults->filter : NULL;
}
