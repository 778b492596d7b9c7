#include "reports/file/layout.h"

static const char *kind_at(int value)
{
    return value < RESULT_KIND_COUNT ? result_kind_name(value) : NULL;
}

static const char *verdict_at(int value)
{
    return value < VERDICT_COUNT ? verdict_name(value) : NULL;
}

const struct member result_members[] = {
    {"kind", offsetof(struct result, kind), MEMBER_NAME, kind_at},
    {"version", offsetof(struct result, version), MEMBER_OPTIONAL_TEXT},
    {"started_s", offsetof(struct result, started_s), MEMBER_OPTIONAL_COUNT},
    {"elapsed_s", offsetof(struct result, duration_ns), MEMBER_SECONDS},
    {"problems", offsetof(struct result, invalid_reasons), MEMBER_TEXTS},
    {"notes", offsetof(struct result, notes), MEMBER_TEXTS},
    {NULL},
};

const struct member target_members[] = {
    {"url", offsetof(struct result_target, url), MEMBER_OPTIONAL_TEXT},
    {"api", offsetof(struct result_target, api), MEMBER_OPTIONAL_TEXT},
    {"model", offsetof(struct result_target, model), MEMBER_OPTIONAL_TEXT},
    {"server", offsetof(struct result_target, server), MEMBER_OPTIONAL_TEXT},
    {NULL},
};

const struct member check_result_members[] = {
    {"strict", offsetof(struct check_result, strict), MEMBER_FLAG},
    {"requests", offsetof(struct check_result, requests), MEMBER_OPTIONAL_COUNT},
    {"input_tokens", offsetof(struct check_result, input_tokens), MEMBER_OPTIONAL_COUNT},
    {"output_tokens", offsetof(struct check_result, output_tokens), MEMBER_OPTIONAL_COUNT},
    {"scenarios", offsetof(struct check_result, scenarios), MEMBER_OPTIONAL_COUNT},
    {"known_gone", offsetof(struct check_result, known_gone), MEMBER_TEXTS},
    {"known_unchecked", offsetof(struct check_result, known_unchecked), MEMBER_TEXTS},
    {NULL},
};

const struct member coverage_members[] = {
    {"name", offsetof(struct coverage, name), MEMBER_TEXT},
    {"tried", offsetof(struct coverage, tried), MEMBER_COUNT},
    {"total", offsetof(struct coverage, total), MEMBER_COUNT},
    {"refused", offsetof(struct coverage, refused), MEMBER_TEXTS},
    {"untried", offsetof(struct coverage, untried), MEMBER_TEXTS},
    {NULL},
};

const struct member check_members[] = {
    {"id", offsetof(struct check_entry, id), MEMBER_TEXT},
    {"verdict", offsetof(struct check_entry, verdict), MEMBER_NAME, verdict_at},
    {"summary", offsetof(struct check_entry, summary), MEMBER_TEXT},
    {"duration_s", offsetof(struct check_entry, duration_ns), MEMBER_SECONDS},
    {"finding", offsetof(struct check_entry, finding), MEMBER_OPTIONAL_TEXT},
    {"known", offsetof(struct check_entry, known), MEMBER_FLAG},
    {NULL},
};

const struct member evidence_members[] = {
    {"expected", offsetof(struct evidence, expected), MEMBER_OPTIONAL_TEXT},
    {"observed", offsetof(struct evidence, observed), MEMBER_TEXTS},
    {"usually", offsetof(struct evidence, usually), MEMBER_OPTIONAL_TEXT},
    {"repeat", offsetof(struct evidence, repeat), MEMBER_OPTIONAL_TEXT},
    {"request", offsetof(struct evidence, request), MEMBER_OPTIONAL_TEXT},
    {"wire", offsetof(struct evidence, wire), MEMBER_OPTIONAL_TEXT},
    {"trigger", offsetof(struct evidence, trigger), MEMBER_OPTIONAL_TEXT},
    {"scenario", offsetof(struct evidence, scenario), MEMBER_OPTIONAL_TEXT},
    {"curl", offsetof(struct evidence, curl), MEMBER_OPTIONAL_TEXT},
    {"script", offsetof(struct evidence, script), MEMBER_OPTIONAL_TEXT},
    {"server_output", offsetof(struct evidence, server_output), MEMBER_OPTIONAL_TEXT},
    {NULL},
};

const struct member timeline_members[] = {
    {"at_s", offsetof(struct timeline_entry, at_ns), MEMBER_SECONDS},
    {"what", offsetof(struct timeline_entry, what), MEMBER_TEXT},
    {NULL},
};

const struct member slo_members[] = {
    {"ttft_s", offsetof(struct slo, limit_ns[LATENCY_TTFT]), MEMBER_SECONDS},
    {"tpot_s", offsetof(struct slo, limit_ns[LATENCY_TPOT]), MEMBER_SECONDS},
    {"itl_s", offsetof(struct slo, limit_ns[LATENCY_ITL]), MEMBER_SECONDS},
    {"e2e_s", offsetof(struct slo, limit_ns[LATENCY_E2E]), MEMBER_SECONDS},
    {"ttfa_s", offsetof(struct slo, limit_ns[LATENCY_TTFA]), MEMBER_SECONDS},
    {NULL},
};

const struct member gate_members[] = {
    {"max_error_rate", offsetof(struct gate, max_error_rate), MEMBER_NUMBER},
    {"requirements", offsetof(struct gate, requirements), MEMBER_TEXTS},
    {NULL},
};

const struct member compare_members[] = {
    {"base", offsetof(struct compare_result, base_name), MEMBER_TEXT},
    {"new", offsetof(struct compare_result, new_name), MEMBER_TEXT},
    {"tolerance", offsetof(struct compare_result, tolerance), MEMBER_NUMBER},
    {"paired", offsetof(struct compare_result, is_paired), MEMBER_FLAG},
    {NULL},
};

const struct member comparison_members[] = {
    {"name", offsetof(struct comparison, name), MEMBER_TEXT},
    {"metric", offsetof(struct comparison, metric), MEMBER_TEXT},
    {"verdict", offsetof(struct comparison, verdict), MEMBER_NAME, verdict_at},
    {"is_difference", offsetof(struct comparison, is_difference), MEMBER_FLAG},
    {"base_runs", offsetof(struct comparison, base_runs), MEMBER_COUNT},
    {"new_runs", offsetof(struct comparison, new_runs), MEMBER_COUNT},
    {"base_value", offsetof(struct comparison, base_value), MEMBER_NUMBER},
    {"new_value", offsetof(struct comparison, new_value), MEMBER_NUMBER},
    {"change", offsetof(struct comparison, change), MEMBER_NUMBER},
    {"change_low", offsetof(struct comparison, change_low), MEMBER_NUMBER},
    {"change_high", offsetof(struct comparison, change_high), MEMBER_NUMBER},
    {"allowed_change", offsetof(struct comparison, allowed_change), MEMBER_NUMBER},
    {NULL},
};

const char *layout_runs_key(const cJSON *root, enum result_kind kind)
{
    if (kind == RESULT_PLAN) {
        return "points";
    }
    if (json_get(root, "runs") != NULL) {
        return "runs";
    }
    return json_get(root, "loads") != NULL ? "loads" : NULL;
}

struct run_objects layout_run_objects(const cJSON *root, enum result_kind kind)
{
    struct run_objects objects = {0};
    const char *key = layout_runs_key(root, kind);
    if (key == NULL) {
        *ARRAY_ADD(&objects) = root;
        return objects;
    }
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(root, key)) {
        *ARRAY_ADD(&objects) = item;
    }
    return objects;
}
