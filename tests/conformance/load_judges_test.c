/* The judges of how a target behaves under load, drops and limits, on histories that are made up.
 */
#include "tests/conformance/histories.h"

#define SOME_TEXT "one two three four five six"
#define LONG_TEXT SOME_TEXT " " SOME_TEXT " " SOME_TEXT " " SOME_TEXT
#define JSON_ERROR "{\"error\":\"x\"}"

static const struct ask stream = {.label = "streams", .stream = true, .tokens = 24};

static struct record *add_error(struct made_up *made_up, int status, bool joins)
{
    enum outcome outcome = status == 429 || status == 503 ? OUTCOME_REJECTED : OUTCOME_HTTP_ERROR;
    return made_up_add(made_up,
                       (struct sketch){stream, joins, outcome, status, .body = JSON_ERROR});
}

TEST(each_symptom_of_a_batch_has_a_report_of_its_own)
{
    struct made_up *made_up = made_up_create(RULE_HANG_CONCURRENT);
    made_up_add(made_up, (struct sketch){stream, .text = SOME_TEXT});
    add_error(made_up, 429, true);
    assert_judged(made_up, judge_concurrent, VERDICT_PASS, "1 of 2 were served");
    made_up_add(made_up, (struct sketch){stream, true, OUTCOME_TRUNCATED, .text = "one"});
    made_up_add(made_up, (struct sketch){stream, true, OUTCOME_HANG});
    made_up_add(made_up, (struct sketch){stream, true, OUTCOME_HANG});
    struct judgement judgement = {RULE_HANG_CONCURRENT, &made_up->target};
    judge_concurrent(&made_up->history, &judgement);
    assert_string_equal(judgement.reports[SYMPTOM_HANG].entry.summary, "2 of 5 streams hung");
    assert_string_equal(judgement.reports[SYMPTOM_TRUNCATED].entry.summary,
                        "1 of 5 streams failed");
    judgement_clear(&judgement);
    made_up_destroy(made_up);
}

TEST(health_must_be_bad_twice_and_good_only_beside_a_request)
{
    struct made_up *made_up = made_up_create(RULE_HANG_HEALTH);
    struct history *history = &made_up->history;
    const struct health_answer slow = {200, .wait_ns = 2 * NS_PER_S};
    *ARRAY_ADD(&history->health) = (struct health_answer){200};
    assert_judged(made_up, judge_health, VERDICT_SKIP, "no /health");
    *ARRAY_ADD(&history->health) = slow;
    assert_judged(made_up, judge_health, VERDICT_INCONCLUSIVE, "to tell");
    *ARRAY_ADD(&history->health) = slow;
    assert_judged(made_up, judge_health, VERDICT_WARN, "silent for 2");
    history->health.items[2].wait_ns = NS_PER_MS;
    assert_judged(made_up, judge_health, VERDICT_INCONCLUSIVE, "to tell");
    made_up_add(made_up, (struct sketch){stream, .text = SOME_TEXT});
    assert_judged(made_up, judge_health, VERDICT_PASS, "beside two requests");
    made_up_destroy(made_up);
}

TEST(what_is_served_alone_is_served_in_company)
{
    const struct ask several = {.label = "n = 2", .tokens = 24};
    struct made_up *made_up = made_up_create(RULE_ORDER_INDICES);
    made_up_add(made_up, (struct sketch){several, .text = SOME_TEXT});
    made_up_add(made_up, (struct sketch){several, true, OUTCOME_REJECTED, 429, .body = JSON_ERROR});
    assert_judged(made_up, judge_indices, VERDICT_PASS, "right for n = 2");
    made_up_add(made_up,
                (struct sketch){several, true, OUTCOME_HTTP_ERROR, 500, .body = JSON_ERROR});
    assert_judged(made_up, judge_indices, VERDICT_FAIL, "failed beside others");
    made_up_destroy(made_up);
}

TEST(a_full_cache_is_told_from_a_full_queue_by_the_streams_that_it_ends)
{
    struct made_up *made_up = made_up_create(RULE_OVERLOAD_BURST);
    made_up_add(made_up, (struct sketch){stream, .text = SOME_TEXT});
    add_error(made_up, 500, true)->tokens_in_flight = 4000;
    assert_judged(made_up, judge_burst, VERDICT_FAIL, "1 of 2 streams failed");
    struct record *ended =
        made_up_add(made_up, (struct sketch){stream, true, OUTCOME_STREAM_ERROR, .text = "one"});
    ended->tokens_in_flight = 100;
    assert_judged(made_up, judge_burst, VERDICT_FAIL, "");
    ended->tokens_in_flight = 4000;
    assert_judged(made_up, judge_burst, VERDICT_WARN, "KV cache");
    made_up_destroy(made_up);
}

TEST(the_cache_check_needs_pressure_to_pass)
{
    struct made_up *made_up = made_up_create(RULE_HANG_KV_PRESSURE);
    made_up_add(made_up, (struct sketch){stream, .text = SOME_TEXT});
    add_error(made_up, 503, true);
    assert_judged(made_up, judge_kv_pressure, VERDICT_INCONCLUSIVE, "--long-tokens");
    made_up->history.peak_kv_usage = 0.95;
    assert_judged(made_up, judge_kv_pressure, VERDICT_PASS, "cache full");
    add_error(made_up, 500, true);
    assert_judged(made_up, judge_kv_pressure, VERDICT_WARN, "instead of waiting");
    made_up_add(made_up, (struct sketch){stream, true, OUTCOME_TRUNCATED, .text = "one"});
    assert_judged(made_up, judge_kv_pressure, VERDICT_FAIL, "no readable error");
    made_up_destroy(made_up);
}

TEST(a_slow_reader_must_have_pressed_on_the_server)
{
    struct made_up *made_up = made_up_create(RULE_HANG_SLOW_READER);
    struct record *reader = made_up_add(made_up, (struct sketch){stream, .text = LONG_TEXT});
    struct record *bystander =
        made_up_add(made_up, (struct sketch){{PURPOSE_BYSTANDER}, .text = SOME_TEXT});
    reader->resumed_ns = made_up->now_ns;
    assert_judged(made_up, judge_slow_reader, VERDICT_INCONCLUSIVE, "socket buffers");
    facts_of(reader)->bytes = MIB;
    assert_judged(made_up, judge_slow_reader, VERDICT_PASS, "went on");
    reader->resumed_ns = bystander->status->started_ns;
    assert_judged(made_up, judge_slow_reader, VERDICT_WARN, "only slot");
    made_up_destroy(made_up);
}

static void judge_with_rejections(const struct history *history, struct judgement *judgement)
{
    judge_concurrent(history, judgement);
    judge_rejections(history, judgement);
}

TEST(shedding_load_passes_and_a_rate_limit_does_not)
{
    struct made_up *made_up = made_up_create(RULE_HANG_CONCURRENT);
    made_up_add(made_up, (struct sketch){stream, .text = SOME_TEXT});
    for (int count = 0; count < 5; count++) {
        add_error(made_up, 429, true);
    }
    assert_judged(made_up, judge_with_rejections, VERDICT_PASS, "1 of 6 were served");
    for (int count = 0; count < 3; count++) {
        add_error(made_up, 429, false);
    }
    assert_judged(made_up, judge_with_rejections, VERDICT_INCONCLUSIVE,
                  "8 of 9 requests were refused");
    made_up_destroy(made_up);
}

static void judge_with_liveness(const struct history *history, struct judgement *judgement)
{
    judge_decode_drops(history, judgement);
    judge_liveness(history, judgement);
}

static struct made_up *after_a_drop(void)
{
    struct made_up *made_up = made_up_create(RULE_DISCONNECT_DECODE);
    made_up_reference(made_up, (struct ask){.topic = 1}, SOME_TEXT);
    made_up_add(made_up, (struct sketch){stream, .outcome = OUTCOME_CANCELLED, .text = "a b"});
    return made_up;
}

static void add_next(struct made_up *made_up, enum outcome outcome, const char *text)
{
    struct ask next = {PURPOSE_NEXT, "a drop", .topic = 1};
    made_up_add(made_up, (struct sketch){next, .outcome = outcome, .text = text});
}

TEST(a_target_that_is_down_is_blamed_unless_it_only_refuses_us)
{
    static const struct {
        struct liveness_record liveness;
        enum verdict verdict;
        const char *part;
    } cases[] = {
        {{LIVENESS_ALIVE}, VERDICT_PASS, "no harm"},
        {{LIVENESS_DEAD}, VERDICT_FAIL, "afterwards the target is dead"},
        {{LIVENESS_WEDGED}, VERDICT_FAIL, "is wedged"},
        {{LIVENESS_BUSY, 503}, VERDICT_FAIL, "refuses every request"},
        {{LIVENESS_BUSY, 429, {"as when its slots are full"}},
         VERDICT_FAIL,
         "refuses every request"},
        {{LIVENESS_BUSY, 429, {"in some other way"}}, VERDICT_PASS, ""},
        {{LIVENESS_REFUSING, 402}, VERDICT_PASS, ""},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up = after_a_drop();
        add_next(made_up, OUTCOME_OK, SOME_TEXT);
        error_format(&made_up->traits.concurrency.full, "as when its slots are full");
        made_up->history.liveness = cases[index].liveness;
        assert_judged(made_up, judge_with_liveness, cases[index].verdict, cases[index].part);
        made_up_destroy(made_up);
    }
}

TEST(a_failure_says_that_the_target_died_and_no_other_rule_explains_it)
{
    struct made_up *made_up = after_a_drop();
    add_next(made_up, OUTCOME_CONNECTION_ERROR, NULL);
    made_up->history.liveness.state = LIVENESS_DEAD;
    struct judgement judgement = {RULE_DISCONNECT_DECODE, &made_up->target};
    judge_with_liveness(&made_up->history, &judgement);
    assert_string_equal(judgement.reports[SYMPTOM_OWN].entry.summary,
                        "the next request failed, after a drop; now the target is dead");
    assert_null(judgement.reports[SYMPTOM_FAILED].entry.summary);
    judgement_clear(&judgement);
    made_up_destroy(made_up);
}

TEST(leftovers_of_a_drop_fail_when_they_recur_and_no_control_has_them)
{
    struct made_up *made_up = after_a_drop();
    assert_judged(made_up, judge_decode_drops, VERDICT_INCONCLUSIVE, "no request was served");
    add_next(made_up, OUTCOME_OK, "red green blue pink gray");
    assert_judged(made_up, judge_decode_drops, VERDICT_PASS, "no harm from 1 drops");
    add_next(made_up, OUTCOME_OK, "c d one two three four");
    assert_judged(made_up, judge_decode_drops, VERDICT_WARN, "added text");
    add_next(made_up, OUTCOME_OK, "c d one two three four");
    assert_judged(made_up, judge_decode_drops, VERDICT_FAIL, "added text");
    made_up_add(made_up,
                (struct sketch){{PURPOSE_CONTROL, .topic = 1}, .text = "c d one two three four"});
    assert_judged(made_up, judge_decode_drops, VERDICT_PASS, "");
    made_up_destroy(made_up);
}

TEST(lost_slots_are_told_from_a_late_connection_and_from_a_rate_limit)
{
    struct made_up *made_up = after_a_drop();
    const struct record *rejected = add_error(made_up, 429, false);
    assert_judged(made_up, judge_capacity, VERDICT_PASS, "8 streams advance");
    struct slot_count *count = ARRAY_ADD(&made_up->history.slot_counts);
    *count = (struct slot_count){.running = 5, .blocked = rejected};
    assert_judged(made_up, judge_capacity, VERDICT_INCONCLUSIVE, "unsteady");
    count = ARRAY_ADD(&made_up->history.slot_counts);
    *count = (struct slot_count){.running = 5, .blocked = rejected};
    assert_judged(made_up, judge_capacity, VERDICT_FAIL, "only 5 after");
    count->got_in_late = true;
    assert_judged(made_up, judge_capacity, VERDICT_INCONCLUSIVE, "unsteady");
    *count = (struct slot_count){.running = 6, .blocked = rejected};
    assert_judged(made_up, judge_capacity, VERDICT_INCONCLUSIVE, "unsteady");
    made_up->history.slot_counts.items[0].rejected = rejected;
    assert_judged(made_up, judge_capacity, VERDICT_INCONCLUSIVE, "rate limit");
    count->running = 5;
    assert_judged(made_up, judge_capacity, VERDICT_FAIL, "only 5 after");
    made_up_destroy(made_up);
}

TEST(an_abort_is_judged_against_what_the_answer_had_left)
{
    static const struct {
        int64_t waited_ms;
        int64_t left_ms;
        bool by_gauges;
        enum verdict verdict;
    } cases[] = {
        {1100, 5000, false, VERDICT_PASS},         {4800, 5000, false, VERDICT_FAIL},
        {2500, 5000, false, VERDICT_INCONCLUSIVE}, {900, 1000, false, VERDICT_INCONCLUSIVE},
        {-1, 5000, false, VERDICT_INCONCLUSIVE},   {-1, 5000, true, VERDICT_FAIL},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up = after_a_drop();
        *ARRAY_ADD(&made_up->history.releases) =
            (struct release){made_up->history.last,
                             1,
                             cases[index].by_gauges,
                             ABORT_GRACE_NS,
                             cases[index].left_ms * NS_PER_MS,
                             cases[index].waited_ms * NS_PER_MS};
        bool fails = cases[index].verdict == VERDICT_FAIL;
        assert_judged(made_up, judge_abort_streamed, cases[index].verdict, "");
        assert_judged(made_up, judge_abort_plain, fails ? VERDICT_WARN : cases[index].verdict, "");
        assert_judged(made_up, judge_abort_queued, fails ? VERDICT_WARN : cases[index].verdict, "");
        made_up_destroy(made_up);
    }
}

enum {
    BURST = 8
};

/* `bunched` of them come that way, and the others flow. */
static void add_long_streams(struct made_up *made_up, int count, int bunched,
                             enum delivery delivery, int64_t stalled_ns)
{
    for (int index = 0; index < count; index++) {
        struct record *record =
            made_up_add(made_up, (struct sketch){stream, index > 0, .text = LONG_TEXT});
        record->account.delivery = index < bunched ? delivery : DELIVERY_FLOWED;
        record->stalled_ns = stalled_ns;
        for (size_t at = 0; at < record->deltas.count; at++) {
            size_t sent_with = index < bunched ? at / BURST * BURST : at;
            record->deltas.items[at].time_ns = (int64_t)sent_with * NS_PER_MS;
        }
    }
}

TEST(buffering_is_told_from_a_pause_of_either_side)
{
    static const struct {
        int rounds;
        int count;
        int bunched;
        enum delivery delivery;
        int64_t stalled_ns;
        enum verdict verdict;
        bool was_short_of_cores;
    } cases[] = {
        {3, 1, 0, DELIVERY_FLOWED, 0, VERDICT_PASS},
        {1, 1, 1, DELIVERY_IN_BURSTS, 0, VERDICT_WARN},
        {3, 1, 1, DELIVERY_IN_BURSTS, 0, VERDICT_FAIL},
        {3, 1, 1, DELIVERY_IN_BURSTS, NS_PER_S, VERDICT_INCONCLUSIVE},
        {3, 9, 1, DELIVERY_IN_BURSTS, 0, VERDICT_FAIL},
        {3, 9, 1, DELIVERY_IN_BURSTS, 0, VERDICT_PASS, true},
        {3, 1, 1, DELIVERY_IN_BURSTS, 0, VERDICT_FAIL, true},
        {3, 9, 9, DELIVERY_IN_BURSTS, 0, VERDICT_INCONCLUSIVE},
        {3, 9, 9, DELIVERY_IN_ONE_LUMP, 0, VERDICT_FAIL},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up = made_up_create(RULE_STREAM_INCREMENTAL);
        made_up->history.was_short_of_cores = cases[index].was_short_of_cores;
        for (int round = 0; round < cases[index].rounds; round++) {
            add_long_streams(made_up, cases[index].count, cases[index].bunched,
                             cases[index].delivery, cases[index].stalled_ns);
        }
        assert_judged(made_up, judge_incremental, cases[index].verdict, "");
        made_up_destroy(made_up);
    }
}

TEST(a_pause_of_the_few_streams_that_were_running_is_no_buffer)
{
    struct made_up *made_up = made_up_create(RULE_STREAM_INCREMENTAL);
    for (int round = 0; round < 3; round++) {
        add_long_streams(made_up, 9, 1, DELIVERY_IN_BURSTS, 0);
    }
    for (struct record *record = made_up->history.first; record != NULL; record = record->next) {
        for (size_t at = 0; at < record->deltas.count; at++) {
            bool ran_later = record->account.delivery == DELIVERY_FLOWED;
            record->deltas.items[at].time_ns += ran_later ? NS_PER_S : 0;
        }
    }
    assert_judged(made_up, judge_incremental, VERDICT_PASS, "");
    made_up_destroy(made_up);
}

TEST(a_fast_stream_that_may_have_queued_is_not_called_buffered)
{
    for (int count = 1; count <= 2; count++) {
        struct made_up *made_up = made_up_create(RULE_STREAM_INCREMENTAL);
        for (int round = 0; round < 3; round++) {
            add_long_streams(made_up, count, count, DELIVERY_IN_ONE_LUMP, 0);
        }
        for (struct record *record = made_up->history.first; record != NULL;
             record = record->next) {
            record->account.lump = record->account.spaced = true;
        }
        assert_judged(made_up, judge_incremental, count == 1 ? VERDICT_FAIL : VERDICT_INCONCLUSIVE,
                      "");
        made_up_destroy(made_up);
    }
}

TEST(one_unannounced_close_warns_and_two_fail)
{
    struct made_up *made_up = made_up_create(RULE_CONNECTION_AFTER_STREAM);
    status_of(made_up_add(made_up, (struct sketch){{PURPOSE_LOAD}}))->announced_close = true;
    made_up_add(made_up, (struct sketch){stream});
    assert_judged(made_up, judge_reuse, VERDICT_PASS, "will close");
    status_of(made_up_add(made_up, (struct sketch){stream}))->reused_connection = true;
    assert_judged(made_up, judge_reuse, VERDICT_PASS, "reused 1 time");
    made_up_add(made_up, (struct sketch){stream});
    assert_judged(made_up, judge_reuse, VERDICT_WARN, "no Connection: close");
    made_up_add(made_up, (struct sketch){stream});
    assert_judged(made_up, judge_reuse, VERDICT_FAIL, "no Connection: close");
    made_up_destroy(made_up);
}

TEST(a_gateway_is_held_to_what_its_upstream_did)
{
    struct made_up *made_up = made_up_create(RULE_GATEWAY_FAILURES);
    struct record *record = made_up_add(made_up, (struct sketch){stream, .text = "Weir"});
    record->upstream = MEMORY_NEW(struct upstream_log, 1);
    record->upstream->plan.tokens = 1;
    assert_judged(made_up, judge_gateway_bytes, VERDICT_INCONCLUSIVE, "never reached");
    record->upstream->arrivals = 1;
    assert_judged(made_up, judge_gateway_bytes, VERDICT_PASS, "survived");
    assert_judged(made_up, judge_gateway_failures, VERDICT_FAIL, "as a success");
    assert_judged(made_up, judge_gateway_once, VERDICT_PASS, "sent once");
    record->upstream->token_sent_ns[0] = record->facts->first_content_ns - NS_PER_S;
    assert_judged(made_up, judge_gateway_delay, VERDICT_FAIL, "adds");
    record->stalled_ns = NS_PER_S;
    assert_judged(made_up, judge_gateway_delay, VERDICT_PASS, "adds");
    record->upstream->plan.tokens = record->upstream->arrivals = 2;
    assert_judged(made_up, judge_gateway_bytes, VERDICT_FAIL, "changed the text");
    assert_judged(made_up, judge_gateway_once, VERDICT_FAIL, "2 times");
    made_up_destroy(made_up);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_symptom_of_a_batch_has_a_report_of_its_own),
        cmocka_unit_test(a_full_cache_is_told_from_a_full_queue_by_the_streams_that_it_ends),
        cmocka_unit_test(health_must_be_bad_twice_and_good_only_beside_a_request),
        cmocka_unit_test(what_is_served_alone_is_served_in_company),
        cmocka_unit_test(the_cache_check_needs_pressure_to_pass),
        cmocka_unit_test(a_slow_reader_must_have_pressed_on_the_server),
        cmocka_unit_test(shedding_load_passes_and_a_rate_limit_does_not),
        cmocka_unit_test(a_target_that_is_down_is_blamed_unless_it_only_refuses_us),
        cmocka_unit_test(a_failure_says_that_the_target_died_and_no_other_rule_explains_it),
        cmocka_unit_test(leftovers_of_a_drop_fail_when_they_recur_and_no_control_has_them),
        cmocka_unit_test(lost_slots_are_told_from_a_late_connection_and_from_a_rate_limit),
        cmocka_unit_test(an_abort_is_judged_against_what_the_answer_had_left),
        cmocka_unit_test(buffering_is_told_from_a_pause_of_either_side),
        cmocka_unit_test(a_pause_of_the_few_streams_that_were_running_is_no_buffer),
        cmocka_unit_test(a_fast_stream_that_may_have_queued_is_not_called_buffered),
        cmocka_unit_test(one_unannounced_close_warns_and_two_fail),
        cmocka_unit_test(a_gateway_is_held_to_what_its_upstream_did),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
