/* The one model behind every result file and every report. */
#ifndef WEIR_REPORTS_RESULT_H
#define WEIR_REPORTS_RESULT_H

#include "lib/base/status.h"
#include "lib/measure/bench_result.h"
#include "reports/result/check_result.h"
#include "reports/result/compare_result.h"
#include "reports/result/plan_result.h"

enum result_kind {
    RESULT_CHECK,
    RESULT_BENCH,
    RESULT_PLAN,
    RESULT_COMPARE,
    RESULT_KIND_COUNT,
};

const char *result_kind_name(enum result_kind kind);

/* Holds no key and no header value. */
struct result_target {
    char *url; /* for `lint`, the file */
    char *api;
    char *model;
    char *server;
};

struct result {
    enum result_kind kind;
    char *version;     /* of the Weir that measured it */
    int64_t started_s; /* since 1970 */
    int64_t duration_ns;
    struct result_target target;
    /* How the command was run, as a flat object, for people. Its member "workload" is an object of
     * all that decides the load; compare and merging demand that those be equal. */
    cJSON *settings;
    /* Why the whole result has no verdict, such as "interrupted". A run has its own as well. */
    struct text_list invalid_reasons;
    struct text_list notes;

    struct check_result check; /* also the verdicts of a comparison */
    struct bench_result bench;
    struct plan_result plan;
    struct compare_result compare;
};

/* Started now, with empty settings. `target` may be NULL. */
struct result *result_create(enum result_kind kind, const struct target *target);
void result_destroy(struct result *result);

/* Whether some run has figures and no measurements, which a report says in these words after its
 * file's name. */
bool result_has_bare_figures(const struct result *result);
#define BARE_FIGURES_NOTE "holds figures without their measurements"

/* The exit code that the result stands for. */
enum status result_status(const struct result *result);

#endif
