/* Arrivals and schedules, as seeded properties. */
#include "bench/load/schedule.h"
#include "lib/base/clock.h"
#include "lib/measure/statistics.h"
#include "tests/support/testing.h"

#include <math.h>

typedef ARRAY_OF(struct schedule_entry) slot_list;

static struct workload *workload_of(struct workload_settings settings)
{
    struct error error;
    struct workload *workload = workload_create(&settings, &error);
    assert_non_null(workload);
    return workload;
}

static struct load open_loop(const struct workload *workload, const char *arrival,
                             double rate_per_s)
{
    struct error error;
    return (struct load){
        .workload = workload,
        .target_count = 1,
        .rate_per_s = rate_per_s,
        .arrival = arrival_process_named(arrival, &error),
        .burstiness = 0.25,
        .shard = {0, 1},
    };
}

/* A closed loop is asked for a entry every `step_ns`. */
static slot_list walk(const struct load *load, int64_t step_ns)
{
    slot_list entries = {0};
    ARRAY_RESERVE(&entries, 1);
    struct schedule schedule = schedule_begin(load);
    struct schedule_entry entry;
    while (schedule_next(&schedule, (int64_t)entries.count * step_ns, &entry)) {
        *ARRAY_ADD(&entries) = entry;
    }
    assert_false(schedule_next(&schedule, 0, &entry));
    return entries;
}

static int64_t count_requests(slot_list entries, bool measured)
{
    int64_t requests = 0;
    for (size_t i = 0; i < entries.count; i++) {
        requests += entries.items[i].measured == measured ? entries.items[i].turns : 0;
    }
    return requests;
}

static double count_before(slot_list entries, double time_s)
{
    size_t count = 0;
    while (count < entries.count && clock_to_seconds(entries.items[count].at_ns) < time_s) {
        count++;
    }
    return (double)count;
}

TEST(each_process_has_the_rate_and_its_own_spread)
{
    static const struct {
        const char *name;
        double spread; /* the standard deviation of a gap, over its mean */
    } cases[] = {{"constant", 0}, {"poisson", 1}, {"gamma", 2}};
    struct workload *workload = workload_of((struct workload_settings){0});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct load load = open_loop(workload, cases[i].name, 50);
        load.requests = 100000;
        slot_list entries = walk(&load, 0);
        struct sample gaps = {0};
        for (size_t j = 1; j < entries.count; j++) {
            assert_true(entries.items[j].at_ns >= entries.items[j - 1].at_ns);
            sample_add(&gaps,
                       clock_to_seconds(entries.items[j].at_ns - entries.items[j - 1].at_ns));
        }
        assert_near(gaps.mean * 50, 1, 0.02);
        assert_near(sqrt(sample_variance(&gaps)) / gaps.mean, cases[i].spread, 0.05);
        free(entries.items);
    }
    workload_destroy(workload);
}

TEST(the_seed_fixes_arrivals)
{
    struct workload *workload = workload_of((struct workload_settings){0});
    struct load load = open_loop(workload, "poisson", 10);
    load.requests = 300;
    load.warmup.requests = 40;
    slot_list first = walk(&load, 0);
    slot_list again = walk(&load, 0);
    load.seed = 1;
    slot_list other = walk(&load, 0);
    assert_int_equal(first.items[339].at_ns, again.items[339].at_ns);
    assert_int_not_equal(first.items[339].at_ns, other.items[339].at_ns);
    free(first.items);
    free(again.items);
    free(other.items);
    workload_destroy(workload);
}

TEST(a_ramp_raises_the_rate_evenly)
{
    struct workload *workload = workload_of((struct workload_settings){0});
    struct load load = open_loop(workload, "constant", 100);
    load.ramp_ns = 10 * NS_PER_S;
    load.duration_ns = 20 * NS_PER_S;
    static const double starts[] = {0, 0.5, 1};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        double from = load.ramp_from = starts[i];
        slot_list entries = walk(&load, 0);
        assert_near(count_before(entries, 5), 100 * (from * 5 + (1 - from) * 1.25), 1);
        assert_near(count_before(entries, 10), 500 * (1 + from), 1);
        assert_near((double)entries.count - count_before(entries, 10), 1000, 1);
        free(entries.items);
    }
    struct load closed = {.concurrency = 10, .ramp_ns = 8 * NS_PER_S, .ramp_from = 0.2};
    assert_int_equal(schedule_stream_opens_ns(&closed, 1), 0);
    assert_near(clock_to_seconds(schedule_stream_opens_ns(&closed, 7)), 5, 1e-6);
    workload_destroy(workload);
}

TEST(rates_and_counts_are_of_requests_not_conversations)
{
    struct workload *workload = workload_of((struct workload_settings){.turns = 3});
    struct load load = open_loop(workload, "constant", 6);
    load.requests = 10;
    load.warmup.requests = 4;
    slot_list entries = walk(&load, 0);
    assert_int_equal(count_requests(entries, false), 4);
    assert_int_equal(count_requests(entries, true), 10);
    assert_int_equal(entries.items[1].at_ns, NS_PER_S / 2);
    free(entries.items);
    workload_destroy(workload);
}

TEST(a_trace_keeps_its_times_at_any_speed_and_ends)
{
    const char *trace = scratch_file("trace.csv", "Timestamp,Request tokens,Response tokens\n"
                                                  "100,10,5\n101,10,5\n101,10,5\n108,10,5\n");
    struct workload *workload = workload_of((struct workload_settings){.dataset = trace});
    struct load load = {.workload = workload, .speed = 4, .requests = 100, .shard = {0, 1}};
    slot_list entries = walk(&load, 0);
    assert_int_equal(entries.count, 4);
    assert_int_equal(entries.items[2].at_ns, NS_PER_S / 4);
    assert_int_equal(entries.items[3].at_ns, 2 * NS_PER_S);
    assert_near(load_mean_rate(&load), 1.5, 1e-9);
    free(entries.items);
    workload_destroy(workload);
}

static struct load random_open_loop(const struct workload *workload, struct random *random)
{
    static const char *const names[] = {"poisson", "constant", "gamma"};
    struct load load = open_loop(workload, names[random_between(random, 0, 2)], 40);
    load.seed = random_next(random);
    load.ramp_ns = random_between(random, 0, 2) * NS_PER_S;
    load.requests = random_between(random, 0, 1) * random_between(random, 1, 200);
    load.duration_ns = random_between(random, load.requests == 0, 3) * NS_PER_S;
    load.warmup.requests = random_between(random, 0, 1) * random_between(random, 1, 30);
    load.warmup.duration_ns = load.warmup.requests > 0 ? 0 : random_between(random, 0, NS_PER_S);
    return load;
}

TEST(shards_deal_out_exactly_the_whole_schedule)
{
    struct random random = random_stream(1, "shards");
    for (int round = 0; round < 200; round++) {
        struct workload *workload = workload_of(
            (struct workload_settings){.turns = (int32_t)random_between(&random, 1, 3)});
        struct load load = random_open_loop(workload, &random);
        slot_list whole = walk(&load, 0);
        int32_t count = (int32_t)random_between(&random, 2, 7);
        for (int32_t index = 0; index < count; index++) {
            load.shard = (struct shard){index, count};
            slot_list part = walk(&load, 0);
            assert_int_equal(part.count, shard_share(load.shard, (int64_t)whole.count));
            for (size_t i = 0; i < part.count; i++) {
                const struct schedule_entry *expected =
                    &whole.items[i * (size_t)count + (size_t)index];
                assert_int_equal(part.items[i].item, expected->item);
                assert_int_equal(part.items[i].item, schedule_item(&load, (int64_t)i));
                assert_int_equal(part.items[i].at_ns, expected->at_ns);
                assert_int_equal(part.items[i].turns, expected->turns);
                assert_int_equal(part.items[i].measured, expected->measured);
            }
            free(part.items);
        }
        free(whole.items);
        workload_destroy(workload);
    }
}

TEST(closed_shards_of_unequal_speed_still_add_up_after_a_timed_warmup)
{
    struct workload *workload = workload_of((struct workload_settings){0});
    struct random random = random_stream(2, "speeds");
    for (int64_t requests = 5; requests < 60; requests++) {
        struct load load = {.workload = workload, .concurrency = 5, .requests = requests};
        load.warmup.duration_ns = NS_PER_S;
        int64_t measured = 0;
        for (int32_t index = 0; index < 5; index++) {
            load.shard = (struct shard){index, 5};
            slot_list part = walk(&load, random_between(&random, 20, 200) * NS_PER_MS);
            assert_true(count_requests(part, false) >= 5);
            measured += count_requests(part, true);
            free(part.items);
        }
        assert_int_equal(measured, requests);
    }
    workload_destroy(workload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_process_has_the_rate_and_its_own_spread),
        cmocka_unit_test(the_seed_fixes_arrivals),
        cmocka_unit_test(a_ramp_raises_the_rate_evenly),
        cmocka_unit_test(rates_and_counts_are_of_requests_not_conversations),
        cmocka_unit_test(a_trace_keeps_its_times_at_any_speed_and_ends),
        cmocka_unit_test(shards_deal_out_exactly_the_whole_schedule),
        cmocka_unit_test(closed_shards_of_unequal_speed_still_add_up_after_a_timed_warmup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
