/* No check fails on the clean server, in any API, or on any legal oddity. Oddities that do not hide
 * each other share a server. */
#include "tests/conformance/trials.h"

#define SMALL "--max-running 24 --kv-tokens 16384 --max-context 4096"
#define REPLIES "order/,stream/,api/" /* all that the spelling of events bears on */

static const struct {
    const char *oddities;
    const char *server_options;
    const char *check_options;
    bool may_warn;
} cases[] = {
    {"", SMALL, ""},
    {"", SMALL, "--api triton"},
    {"", SMALL, "--api embeddings"},
    {"no-gauges,slow-abort,connection-close", SMALL, "--api completions"},
    {"created-varies,role-repeated,finish-reason-absent,finish-reason-repeated,usage-on-choice,"
     "unknown-fields,reasoning-field,whole-tool-calls,integer-error-code,comments,crlf,no-space,"
     "multi-line-data,lagging-gauges,refuses-under-load",
     "--max-context 4096", ""},
    {"role-absent,usage-unasked,chunk-after-usage,tokens-per-chunk,cr,late-headers,one-slot",
     "--itl 1ms --ttft 2ms --max-context 4096", ""},
    {"id-empty,wrong-object,odd-finish-reason,content-array,no-done,bom,error-in-200,"
     "kv-pressure-errors,options-refused,no-usage",
     "--max-context 4096", "", true},
    {"id-varies,retry-event,error-field,batch-dependent-text,options-ignored", SMALL, "", true},
    {"whole-tool-calls,unknown-fields,reasoning-field,flat-error,comments,crlf", SMALL,
     "--api responses"},
    {"first-usage-zero,finish-reason-repeated,empty-tool-input,cut-block-open,pings,unknown-events,"
     "padded-json,late-headers",
     SMALL, "--api messages"},
    {"items-overlap,no-sequence-numbers,empty-final-output,part-unannounced,item-left-open,"
     "no-event-names,done-sentinel,id-varies,error-in-200",
     SMALL, "--api responses --only " REPLIES, true},
    {"new-stop-reason,done-sentinel,error-in-200,no-usage,options-refused", SMALL,
     "--api messages --only " REPLIES, true},
    /* In three parts, which run side by side. */
    {"slow-model", SMALL, "--only hang/,connection/,overload/"},
    {"slow-model", SMALL, "--only disconnect/,determinism/"},
    {"slow-model", SMALL, "--only order/,stream/,api/"},
};

TEST(every_oddity_is_in_a_case)
{
    struct text_list tried = {0};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        text_list_split(&tried, cases[index].oddities, ',');
    }
    struct text_list oddities = names_listed_by("--list-oddities", "");
    for (size_t index = 0; index < oddities.count; index++) {
        if (!text_list_has(&tried, oddities.items[index])) {
            fail_msg("no case has the oddity %s", oddities.items[index]);
        }
    }
    text_list_free(&oddities);
    text_list_free(&tried);
}

static char *server_options_for(const char *oddities, const char *options)
{
    struct text_list names = {0};
    text_list_split(&names, oddities, ',');
    struct buffer line = {0};
    buffer_append_text(&line, options);
    for (size_t index = 0; index < names.count; index++) {
        buffer_printf(&line, " --oddity %s", names.items[index]);
    }
    text_list_free(&names);
    return buffer_take(&line);
}

/* A busy machine can bunch up a stream, and a warning for that is no accusation. */
static bool has_warning(const struct trial *trial)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(trial->result, "checks")) {
        if (text_equal(json_get_text(entry, "verdict"), "warn") &&
            !text_equal(json_get_text(entry, "id"), "stream/incremental")) {
            return true;
        }
    }
    return false;
}

TEST(no_good_server_is_accused)
{
    struct trials trials = {0};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        trials_add(&trials, NULL,
                   server_options_for(cases[index].oddities, cases[index].server_options),
                   text_format("--max-streams 72 --explore 4s --seed %zu %s", index,
                               cases[index].check_options));
    }
    trials_run(&trials);
    int accused = 0;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        const struct trial *trial = &trials.all.items[index];
        if (trial->check.status != 0 || (!cases[index].may_warn && has_warning(trial))) {
            trial_explain(trial);
            accused++;
        }
    }
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(trials.all.items[0].result, "checks")) {
        if (text_equal(json_get_text(entry, "verdict"), "skip") &&
            !text_starts_with(json_get_text(entry, "summary"), "the chat API ")) {
            trial_explain(&trials.all.items[0]);
            accused++;
        }
    }
    trials_free(&trials);
    assert_int_equal(accused, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_oddity_is_in_a_case),
        cmocka_unit_test(no_good_server_is_accused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
