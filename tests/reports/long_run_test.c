/* What is derived from a long run's data: its parts, its outages, its drift and its servers. */
#include "lib/base/random.h"
#include "lib/measure/outages.h"
#include "reports/file/record_lines.h"
#include "reports/file/result_file.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#include <math.h>

static cJSON *as_json(const struct result *result)
{
    char *text = result_text(result);
    cJSON *root = must_parse(text);
    free(text);
    return root;
}

static double number_at(const cJSON *root, const char *path)
{
    return cJSON_GetNumberValue(json_at(root, path));
}

static enum status status_with(struct result *result, const char *requirement)
{
    struct error error;
    if (!requirement_check(requirement, &error)) {
        fail_msg("%s", error.message);
    }
    text_list_free(&result->bench.gate.requirements);
    text_list_add(&result->bench.gate.requirements, "%s", requirement);
    return result_status(result);
}

/* Every third request asks a slow model that reasons; the URLs take turns. */
static struct result *mixed_result(int count)
{
    struct result *result = made_up_result(RESULT_BENCH);
    struct bench_run *run = add_run(result, 0, 0, 0);
    for (int i = 0; i < count; i++) {
        bool is_slow = i % 3 == 0;
        struct request_record *record = add_request(run, i * 10, is_slow ? 90 : 30, 2);
        record->model = bench_run_name(run, BY_MODEL, is_slow ? "Llama-3.1.ttft" : "fast");
        record->url = bench_run_name(run, BY_URL, i % 2 == 0 ? "http://a.b" : "http://c.d");
        histogram_add_many(bench_run_itl_by(run, BY_MODEL, (size_t)record->model),
                           MS(is_slow ? 3 : 1), 10);
        record->reasoning_ns = is_slow ? MS(8) : 0;
        record->reasoning_tokens = is_slow ? 4 : 0;
        record->cached_tokens = is_slow ? 0 : 75;
    }
    return result;
}

TEST(each_model_and_url_has_its_own_figures_and_gates)
{
    struct result *result = mixed_result(60);
    cJSON *root = as_json(result);
    const cJSON *slow = json_get(json_at(root, "by_model"), "Llama-3.1.ttft");
    assert_near(number_at(slow, "requests.ok"), 20, 0);
    assert_near(number_at(slow, "latency_ms.ttfa.p50"), 98, 1e-9);
    assert_near(number_at(slow, "tokens.answer"), 20 * 7, 0);
    assert_near(number_at(root, "by_model.fast.latency_ms.ttfa.max"), 30, 1e-9);
    assert_near(number_at(root, "by_model.fast.tokens.cache_hit_rate"), 0.75, 1e-9);
    assert_near(number_at(root, "tokens.cache_hit_rate"), 0.5, 1e-9);
    assert_near(number_at(json_get(json_at(root, "by_url"), "http://c.d"), "requests.ok"), 30, 0);
    assert_int_equal(status_with(result, "by_model.fast.ttfa.p99<50ms"), STATUS_PASSED);
    assert_int_equal(status_with(result, "by_model.Llama-3.1.ttft.ttft.p99.9<50ms"), STATUS_FAILED);
    assert_int_equal(status_with(result, "by_url.http://a.b.ok>=30"), STATUS_PASSED);
    assert_int_equal(status_with(result, "by_model.other.ttft.p99<1s"), STATUS_NO_VERDICT);
    assert_int_equal(status_with(result, "cache_hit_rate>60%"), STATUS_FAILED);

    struct error error;
    cJSON_SetNumberHelper((cJSON *)json_at(root, "by_model.fast.requests.ok"), 41);
    assert_null(result_from_json(root, &error));
    assert_contains(error.message, "by_model.fast.requests.ok");
    cJSON_Delete(root);
    result_destroy(result);
}

TEST(gaps_and_steady_rates_by_model_are_saved_and_add_up)
{
    struct result *result = mixed_result(60);
    result->bench.runs.items->steady_from_ns = MS(200);
    result->bench.runs.items->steady_to_ns = MS(500);
    cJSON *root = as_json(result);
    result_destroy(result);
    double whole = number_at(root, "throughput.steady_output_tokens_per_s");
    assert_near(whole, 1100, 10);
    assert_near(number_at(root, "by_model.fast.throughput.steady_output_tokens_per_s"),
                whole * 2 / 3, 1e-3);
    result = result_from_json(root, &(struct error){0});
    assert_non_null(result);
    assert_int_equal(status_with(result, "by_model.fast.itl.p99<2ms"), STATUS_PASSED);
    assert_int_equal(status_with(result, "by_model.Llama-3.1.ttft.itl.p99<2ms"), STATUS_FAILED);
    cJSON_Delete(root);
    result_destroy(result);
}

TEST(a_cache_that_usage_is_silent_about_has_no_hit_rate)
{
    struct result *result = made_up_bench(5, 10, 1);
    assert_int_equal(status_with(result, "cache_hit_rate>0"), STATUS_NO_VERDICT);
    result->bench.runs.items->records.items->flags |= REQUEST_CACHE_REPORTED;
    assert_int_equal(status_with(result, "cache_hit_rate>0"), STATUS_FAILED);
    result_destroy(result);
}

TEST(a_run_too_large_for_memory_is_read_back_whole)
{
    struct result *result = mixed_result(60000);
    cJSON *root = as_json(result);
    struct error error;
    struct result *read = result_from_json(root, &error);
    assert_non_null(read);
    const struct bench_run *run = read->bench.runs.items;
    assert_true(run->records.file != NULL && run->records.count == 60000);
    for (size_t i = 0; i < run->records.count; i += 7) {
        const struct request_record *record = &result->bench.runs.items->records.items[i];
        assert_true(run->records.items[i].end_ns == record->end_ns &&
                    run->records.items[i].model == record->model);
    }
    result_destroy(read);
    cJSON_Delete(root);
    result_destroy(result);
}

TEST(any_record_survives_its_line)
{
    struct result *result = mixed_result(300);
    struct bench_run *run = result->bench.runs.items;
    struct result *read = made_up_result(RESULT_BENCH);
    struct random random = random_stream(16, "lines");
    for (size_t i = 0; i < run->records.count; i++) {
        struct request_record *record = &run->records.items[i];
        record->start_ns = random_between(&random, 0, record->first_token_ns);
        record->end_ns += random_between(&random, 0, 1000) * random_between(&random, 0, NS_PER_S);
        record->outcome = (uint8_t)random_between(&random, 0, OUTCOME_COUNT - 1);
        record->flags |= i % 5 == 0 ? REQUEST_REPETITIVE : 0;
        struct buffer line = {0};
        record_line_write(&line, 0, run, record);
        cJSON *parsed = must_parse(line.data);
        assert_true(record_line_read(parsed, &read->bench, &(struct error){0}));
        assert_memory_equal(&read->bench.runs.items->records.items[i], record,
                            offsetof(struct request_record, doubt));
        cJSON_Delete(parsed);
        buffer_free(&line);
    }
    result_destroy(read);
    result_destroy(result);
}

static void add_refusal(struct bench_run *run, double start_ms, int http_status)
{
    struct request_record *record =
        add_failure(run, http_status != 0 ? OUTCOME_REJECTED : OUTCOME_CONNECTION_ERROR, "away");
    record->start_ns = MS(start_ms);
    record->sent_ns = http_status != 0 ? MS(start_ms) : -1;
    record->end_ns = MS(start_ms + 1);
    record->http_status = (int16_t)http_status;
}

TEST(an_outage_has_its_length_its_losses_and_its_recovery)
{
    struct result *result = made_up_result(RESULT_BENCH);
    struct bench_run *run = add_run(result, 0, 0, 0);
    result->bench.gate.max_error_rate = 0.5;
    for (int at = 0; at < 10000; at += 100) {
        if (at >= 3000 && at < 5000) {
            add_refusal(run, at, 0);
            continue;
        }
        struct request_record *record = add_request(run, at, at >= 5000 && at < 6000 ? 400 : 20, 1);
        if (at == 2800) { /* it was open at the crash, though a later one had ended */
            record->outcome = OUTCOME_TRUNCATED;
            record->end_ns = MS(2990);
        }
    }
    cJSON *root = as_json(result);
    assert_near(number_at(root, "availability.outages"), 1, 0);
    assert_near(number_at(root, "availability.requests_lost"), 21, 0);
    assert_near(number_at(root, "runs.0.outages.0.start_s"), 3.001, 1e-9);
    assert_near(number_at(root, "availability.outage_s"), 5.4 - 3.001, 1e-9);
    assert_near(number_at(root, "availability.recovery_s"), 6.02 - 3.001, 1e-9);
    assert_int_equal(status_with(result, "recovery_s<4s"), STATUS_PASSED);
    assert_int_equal(status_with(result, "recovery_s<3s"), STATUS_FAILED);
    add_refusal(run, 20000, 0);
    assert_int_equal(status_with(result, "outage_s<1h"), STATUS_FAILED);
    cJSON_Delete(root);
    result_destroy(result);
}

TEST(a_server_that_sheds_load_while_it_serves_has_no_outage)
{
    struct bench_run run = {0};
    for (int at = 0; at < 5000; at += 100) {
        if (at % 1000 == 0) {
            add_request(&run, at, 20, 100);
        } else {
            add_refusal(&run, at, 503);
        }
    }
    assert_int_equal(outages_find(&run).count, 0);
    bench_run_free(&run);

    /* Three of its requests hung in a row, while the others streamed. */
    struct result *result = result_file_read(sample_path("bench.json"), &(struct error){0});
    assert_non_null(result);
    assert_int_equal(outages_find(result->bench.runs.items).count, 0);
    result_destroy(result);
}

/* Its tokens take `factor` times as long at its end, and its prompts grow by `prompt_factor`. */
static struct result *drifting_result(uint64_t seed, double factor, double prompt_factor)
{
    struct result *result = made_up_result(RESULT_BENCH);
    struct bench_run *run = add_run(result, 0, 0, 0);
    struct random random = random_stream(seed, "drift");
    for (int i = 0; i < 400; i++) {
        double noise = exp(0.3 * random_normal(&random));
        add_request(run, i * 100, 100 * noise, 10 * noise * (1 + (factor - 1) * i / 400))
            ->input_tokens = (int32_t)(100 * (1 + (prompt_factor - 1) * i / 400));
    }
    run->steady_to_ns = MS(40000);
    return result;
}

TEST(only_a_target_that_slows_under_the_same_load_is_said_to)
{
    static const double cases[][3] = {
        {1, 1, false}, {2.5, 1, true}, {0.5, 1, false}, {2.5, 3, false}};
    for (uint64_t seed = 0; seed < 50 * COUNT_OF(cases); seed++) {
        const double *row = cases[seed % COUNT_OF(cases)];
        struct result *result = drifting_result(seed, row[0], row[1]);
        struct bench_figures figures =
            bench_run_figures(result->bench.runs.items, &(struct slo){0});
        assert_int_equal(figures.tpot_drift.grew_slower, row[2] != 0);
        assert_false(figures.ttft_drift.grew_slower);
        result_destroy(result);
    }
    struct result *result = drifting_result(1, 2.5, 1);
    assert_int_equal(status_with(result, "drift.tpot_ratio<1.5"), STATUS_FAILED);
    struct program report = program_run("weir report %s", save_result(result, "drift.json"));
    assert_contains(report.out, "The target grew slower");
    program_free(&report);
}

static void set_value(struct server_metrics *server, const char *page, const char *name,
                      bool is_counter, double value)
{
    server_metrics_series(server, page, name, is_counter)->values.items[server->at_ns.count - 1] =
        value;
}

TEST(servers_add_up_and_a_missing_page_passes_no_gate)
{
    struct result *result = made_up_bench(5, 10, 1);
    struct server_metrics *server = &result->bench.runs.items->server;
    for (int i = 1; i <= 3; i++) {
        server_metrics_add_moment(server, MS(i));
        for (int page = 1; page <= 2; page++) {
            const char *name = page == 1 ? "a" : "b";
            set_value(server, name, "waiting", false, i * page);
            set_value(server, name, "kv_usage", false, 0.1 * i * page);
            set_value(server, name, "cache_hits", true, i * page);
            set_value(server, name, "cache_queries", true, 3 * i);
        }
        set_value(server, "a", "DCGM_FI_DEV_GPU_UTIL", false, 30 * i);
    }
    cJSON *root = as_json(result);
    assert_near(number_at(root, "server.waiting.mean"), 6, 1e-9);
    assert_near(number_at(root, "server.kv_usage.max"), 0.6, 1e-9);
    assert_near(number_at(root, "server.cache_hit_rate"), 0.5, 1e-9);
    struct result *read = result_from_json(root, &(struct error){0});
    assert_non_null(read);
    assert_int_equal(status_with(read, "server.waiting.max<9"), STATUS_FAILED);
    assert_int_equal(status_with(read, "server.DCGM_FI_DEV_GPU_UTIL.min>=30"), STATUS_PASSED);
    assert_int_equal(status_with(read, "server.preemptions<1"), STATUS_NO_VERDICT);
    assert_int_equal(status_with(read, "server.kv_usage.max<70%"), STATUS_PASSED);
    text_list_add(&read->bench.runs.items->server.unread_pages, "c");
    assert_int_equal(result_status(read), STATUS_NO_VERDICT);
    result_destroy(read);
    cJSON_Delete(root);
    result_destroy(result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_model_and_url_has_its_own_figures_and_gates),
        cmocka_unit_test(gaps_and_steady_rates_by_model_are_saved_and_add_up),
        cmocka_unit_test(a_cache_that_usage_is_silent_about_has_no_hit_rate),
        cmocka_unit_test(a_run_too_large_for_memory_is_read_back_whole),
        cmocka_unit_test(any_record_survives_its_line),
        cmocka_unit_test(an_outage_has_its_length_its_losses_and_its_recovery),
        cmocka_unit_test(a_server_that_sheds_load_while_it_serves_has_no_outage),
        cmocka_unit_test(only_a_target_that_slows_under_the_same_load_is_said_to),
        cmocka_unit_test(servers_add_up_and_a_missing_page_passes_no_gate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
