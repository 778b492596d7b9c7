/* What `check` and `lint` found. A result owns its strings. They are kept as they came, and each
 * renderer makes them safe for its own format. */
#ifndef WEIR_REPORTS_CHECK_RESULT_H
#define WEIR_REPORTS_CHECK_RESULT_H

#include "lib/base/text.h"

#include <stdint.h>

enum verdict {
    VERDICT_PASS,
    VERDICT_WARN,
    VERDICT_FAIL,
    VERDICT_SKIP,         /* the target lacks the feature, or was already down */
    VERDICT_INCONCLUSIVE, /* it could not be told */
    VERDICT_COUNT,
};

struct timeline_entry {
    int64_t at_ns; /* from the start of the check */
    char *what;    /* "#2 got HTTP 200" */
};

/* Any part may be missing. */
struct evidence {
    char *expected;
    struct text_list observed; /* a line each */
    char *usually;
    char *repeat;  /* the command */
    char *request; /* method, path and body */
    char *wire;    /* an excerpt of the response, with its line breaks */
    ARRAY_OF(struct timeline_entry) timeline;
    char *trigger;       /* "a request with logit_bias that joins a plain one in prefill" */
    char *scenario;      /* the text of a scenario file */
    char *curl;          /* a command that shows the fault, where one request does */
    char *script;        /* a Python program that exits with 1 while the fault is there */
    char *server_output; /* the last lines of a launched server */
};

struct check_entry {
    /* No two in a result are equal. A check that finds several faults has an entry for each, with
     * what tells it apart after a colon: "hang/concurrent", "explore/survival:logit_bias". */
    char *id;
    enum verdict verdict;
    char *summary;
    int64_t duration_ns;
    struct evidence evidence;
    /* Where one id can stand for several faults, the id, a colon and the symptom:
     * "disconnect/decode:hang". The same fault has the same one in every run. Else NULL. */
    char *finding;
    bool ended_run; /* it kept the remaining checks from running */
    bool known;     /* --known lists it, so it does not fail the result */
};

/* How much of one kind the explorer tried. */
struct coverage {
    char *name; /* "values", "pairs in a request" */
    int64_t tried;
    int64_t total;
    struct text_list refused; /* by the target */
    struct text_list untried; /* may be left empty where they are many */
};

struct check_result {
    ARRAY_OF(struct check_entry) checks;
    bool strict; /* warnings fail */
    int64_t requests;
    int64_t input_tokens;
    int64_t output_tokens;
    int64_t scenarios; /* that the explorer ran */
    ARRAY_OF(struct coverage) coverage;
    /* Ids in the --known file that were not seen: though their check had a verdict, or as it had
     * none. */
    struct text_list known_gone;
    struct text_list known_unchecked;
};

const char *verdict_name(enum verdict verdict);

/* What to write in a --known file for this entry alone. */
const char *check_entry_finding(const struct check_entry *entry);

/* The name of its verdict, or "known". */
const char *check_entry_verdict_name(const struct check_entry *entry);
void check_entry_free(struct check_entry *entry);

/* The entry is valid until the next is added. */
PRINTF_LIKE(4, 5)
struct check_entry *check_result_add(struct check_result *result, const char *id,
                                     enum verdict verdict, const char *summary_format, ...);
const struct check_entry *check_result_find(const struct check_result *result, const char *id);

/* A known failure counts under no verdict. */
size_t check_result_count(const struct check_result *result, enum verdict verdict);
size_t check_result_count_known(const struct check_result *result);

/* Whether the check that `id` is, or is a finding of, passed, warned or failed. */
bool check_result_decides(const struct check_result *result, const char *id);

/* Whether that verdict fails this result, and whether that entry does. */
bool check_result_fails(const struct check_result *result, enum verdict verdict);
bool check_entry_fails(const struct check_result *result, const struct check_entry *entry);
void check_result_free(struct check_result *result);

#endif
