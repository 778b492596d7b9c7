/* api/: answers that are cut at their cap, bad requests, and embeddings. */
#include "conformance/checks/check.h"

#define CAPPED_NS (6 * NS_PER_S)
#define REPEATS_NS (4 * NS_PER_S)

enum {
    LOW_CAP = 4
};

static void send_under_both_cap_names(struct check_context *check)
{
    survey_replies(check);
    const struct target *target = check_target(check);
    /* A cap in --extra-body would go beside this one. */
    bool can_rename = target_takes(target, FEATURE_OTHER_CAP) &&
                      json_get(target->extra_body, target->dialect->members[FEATURE_CAP]) == NULL;
    for (int mode = 0; mode < 2 && can_rename && check_is_undecided(check); mode++) {
        probe_run(
            check,
            (struct ask){.stream = mode == 0, .tokens = LOW_CAP, .extra = EXTRA_OTHER_CAP_NAME});
    }
}

/* One prompt, cut short at the same token, in both modes. */
static void send_capped(struct check_context *check, int32_t cap)
{
    struct ask ask = {.tokens = cap};
    for (int32_t sent = 0; check_repeats(check, sent, 2 * AMPLE_REQUESTS, CAPPED_NS);) {
        int32_t count = concurrency_affordable(check, ask, CAPPED_NS / 2, MAX_ORDINARY_COMPANY);
        struct batch batch = {check};
        while (batch.count < count) {
            ask.stream = sent++ % 2 == 0;
            batch_add(&batch, ask);
        }
        wait_for_all(check);
    }
}

static void cut_a_longer_answer(struct check_context *check)
{
    struct ask ask = with_purpose(short_answer(check, 0, false), PURPOSE_CONTROL);
    if (!target_takes(check_target(check), FEATURE_SMALL_CAP)) {
        ask.tokens = 2 * PROFILE_USUAL_MIN_CAP;
    }
    const struct record *longer = probe_run(check, ask);
    int32_t cap = MIN(record_tokens(longer) / 2, LOW_CAP);
    if (record_was_served(longer) && cap > 0) {
        send_capped(check, cap);
    }
}

/* The control is the second of two, which has hit any prefix cache as the subjects will. */
static void repeat_one_answer(struct check_context *check)
{
    struct ask ask = {.purpose = PURPOSE_CONTROL, .tokens = LOW_CAP};
    probe_run(check, ask);
    const struct record *control = probe_run(check, ask);
    if (record_is_ok(control) && control->facts->has_usage) {
        send_capped(check, LOW_CAP);
    }
    /* One prompt's tokens may be too short to show in its events. */
    bool is_over = false;
    FOR_EACH_RECORD (record, check_history(check)) {
        is_over |= record_is_ok(record) && exceeds_cap(record);
    }
    for (int32_t topic = 1; is_over && topic < TOPIC_COUNT; topic++) {
        probe_run(check,
                  (struct ask){PURPOSE_LOAD, .stream = true, .tokens = LOW_CAP, .topic = topic});
    }
}

static void provoke_errors(struct check_context *check)
{
    struct ask oversize = oversize_request(check, false);
    int modes = check_traits(check)->streams.works ? 2 : 1;
    for (int mode = 0; mode < modes && check_is_undecided(check); mode++) {
        oversize.stream = mode == 1;
        probe_run(check, bad_request(FLAW_JSON, oversize.stream));
        probe_run(check, bad_request(FLAW_MODEL, oversize.stream));
        if (oversize.filler_words > 0) {
            probe_run(check, oversize);
        }
    }
    for (int32_t sent = 0; check_repeats(check, sent, AMPLE_REQUESTS, REPEATS_NS); sent++) {
        probe_run(check, bad_request(FLAW_JSON, false));
    }
}

static void ask_for_embeddings(struct check_context *check)
{
    static const char *const inputs[] = {"The sea", "A longer text, to be padded"};
    static const struct ask forms[] = {
        {.label = "one input", .prompt = "The sea"},
        {.label = "a batch", .prompts = inputs, .choices = COUNT_OF(inputs)},
        {.label = "base64", .prompt = "The sea", .extra = EXTRA_BASE64},
    };
    const int32_t count = COUNT_OF(forms);
    for (int32_t round = 0; check_repeats(check, round * count, AMPLE_REQUESTS, REPEATS_NS);
         round++) {
        for (int32_t index = 0; index < count; index++) {
            struct ask ask = forms[index];
            ask.dialect = embeddings_route(check);
            if (shows_no_embeddings(probe_run(check, ask)) && round + index == 0) {
                return;
            }
        }
    }
}

const struct check api_checks[] = {
    {RULE_API_SHAPE, survey_replies},
    {RULE_API_DELTA_KIND, survey_streams, NULL, NEEDS_STREAMS | NEEDS_TYPED_EVENTS},
    {RULE_API_TOKEN_CAPS, send_under_both_cap_names, judge_other_cap_name, NEEDS_TEXT},
    {RULE_API_FINISH_REASON, cut_a_longer_answer, judge_finish_reason, NEEDS_FINISH},
    {RULE_API_USAGE, repeat_one_answer, judge_usage, NEEDS_FINISH | NEEDS_PLAIN},
    {RULE_API_ERRORS, provoke_errors, judge_errors, .is_serial = true},
    {RULE_API_EMBEDDINGS, ask_for_embeddings, judge_embeddings, NEEDS_PLAIN | NEEDS_OTHER_ROUTES,
     .is_serial = true},
    {0},
};
