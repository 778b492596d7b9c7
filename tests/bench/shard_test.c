/* Finding one's rank, and whole runs in shards: by hand and under mpirun. */
#include "bench/load/shard.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <string.h>

/* `variables` is "NAME=value ...". Gives "I/N job", or the error. The caller frees it. */
static char *choose(const char *variables, const char *option)
{
    struct text_list names = {0};
    text_list_split(&names, variables, ' ');
    for (size_t i = 0; i < names.count; i++) {
        char *value = strchr(names.items[i], '=');
        assert_non_null(value);
        *value = '\0';
        setenv(names.items[i], value + 1, 1);
    }
    struct shard_choice choice;
    struct error error;
    char *chosen = shard_choose(option, &choice, &error)
                       ? text_format("%d/%d %s", choice.shard.index, choice.shard.count,
                                     choice.job != NULL ? choice.job : "-")
                       : text_copy(error.message);
    for (size_t i = 0; i < names.count; i++) {
        unsetenv(names.items[i]);
    }
    text_list_free(&names);
    free(choice.job);
    return chosen;
}

#define BATCH_SCRIPT "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8"
#define STEP "SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=2 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4"

TEST(a_launcher_is_followed_only_when_it_started_several)
{
    static const char *const cases[][3] = {
        {"", NULL, "0/1 -"},
        {"", "auto", "no launcher"},
        {STEP, NULL, "2/4 7.1"},
        {STEP, "off", "0/1 -"},
        {STEP, "1/3", "1/3 -"},
        {STEP " SLURM_PTY_PORT=1", NULL, "0/1 -"},
        {BATCH_SCRIPT, NULL, "0/1 -"},
        {BATCH_SCRIPT, "auto", "0/8 7"},
        {STEP " OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 PMIX_NAMESPACE=x", NULL, "5/6 x"},
        {"PMI_RANK=1 PMI_SIZE=2", NULL, "1/2 -"},
        {"JOB_COMPLETION_INDEX=3", NULL, "0/1 -"},
        {"JOB_COMPLETION_INDEX=3", "auto/5", "3/5 -"},
        {"JOB_COMPLETION_INDEX=3 WEIR_SHARD_COUNT=4", NULL, "3/4 -"},
        {"JOB_COMPLETION_INDEX=3", "auto/3", "JOB_COMPLETION_INDEX=3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *chosen = choose(cases[i][0], cases[i][1]);
        assert_contains(chosen, cases[i][2]);
        free(chosen);
    }
}

TEST(each_rank_gets_files_of_its_own)
{
    static const char *const cases[][3] = {
        {"run.json", "MPI", "run.2.json"},    {"run.json", NULL, "run.json"},
        {"a.b/run", "MPI", "a.b/run.2"},      {"r-{shard}.json", "MPI", "r-2.json"},
        {"{shard}/r.json", NULL, "2/r.json"}, {"-", "MPI", "-"},
        {"/dev/null", "MPI", "/dev/null"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *path = shard_path(&(struct shard_choice){{2, 4}, cases[i][1]}, cases[i][0]);
        assert_string_equal(path, cases[i][2]);
        free(path);
    }
}

TEST(a_start_is_read_in_any_zone)
{
    static const char *const spellings[] = {"1900000000", "2030-03-17T17:46:40Z",
                                            "2030-03-17T19:46:40+02:00"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        int64_t wall_ns = 0;
        struct error error;
        assert_true(shard_parse_start(spellings[i], &wall_ns, &error));
        assert_int_equal(wall_ns, 1900000000 * NS_PER_S);
    }
}

#define REQUESTS "--requests 45 --input-tokens 20:90 --output-tokens 2:20"
/* Shards merge only if they overlap, so they last for longer than one may be late. */
#define LOAD "--rate 30 --arrival constant " REQUESTS

/* The shards' files in the scratch folder, merged, must equal one whole run of LOAD. */
static void assert_merges_into_whole(const struct test_server *server, const char *files)
{
    struct benching merged = benching_run("cd %s; weir report %s", scratch_path(""), files);
    assert_no_failure(&merged);
    struct benching whole = benching_run("weir bench %s " REQUESTS, server->url);
    assert_int_equal(result_number(&merged, "requests.ok"), 45);
    assert_near(result_number(&merged, "load.rate_per_s"), 30, 1e-9);
    assert_int_equal(result_number(&merged, "tokens.input"), result_number(&whole, "tokens.input"));
    assert_int_equal(result_number(&merged, "tokens.output"),
                     result_number(&whole, "tokens.output"));
    benching_free(&merged);
    benching_free(&whole);
}

TEST(shards_wait_for_their_common_start)
{
    struct test_server server = test_server_start(QUICK_SERVER);
    long long start_s = clock_wall_ns() / NS_PER_S + 3;
    struct program shards =
        program_run("cd %s; for i in 0 1; do weir bench %s " LOAD " --shard $i/2 --start-at %lld "
                    "--json 'hand{shard}.json' & done; wait",
                    scratch_path(""), server.url, start_s);
    cJSON *shard = must_read_json(scratch_path("hand1.json"));
    assert_true(json_at(shard, "runs.0.data.origin_wall_ns")->valuedouble >=
                (double)start_s * 1e9 - 1e6);
    assert_merges_into_whole(&server, "hand0.json hand1.json");

    struct program late =
        program_run("weir bench %s --shard 0/2 --start-at 1700000000", server.url);
    assert_status(&late, STATUS_NO_VERDICT);
    assert_contains(late.err, "choose a later time");
    program_free(&late);
    cJSON_Delete(shard);
    program_free(&shards);
    test_server_stop(&server);
}

TEST(mpirun_shards_a_run_and_report_takes_only_the_whole_set)
{
    struct program found = program_run("mpirun --version | grep -q 'Open MPI'");
    int missing = found.status;
    program_free(&found);
    if (missing) {
        skip();
    }
    struct test_server server = test_server_start(QUICK_SERVER);
    /* A rank that exits with 3, on a busy machine, would make mpirun end the others. */
    struct program launches = program_run(
        "cd %s; for name in a b; do mpirun --allow-run-as-root --oversubscribe --bind-to none -n 3 "
        "sh -c \"weir bench %s " LOAD " --json $name.json; true\"; done",
        scratch_path(""), server.url);
    assert_status(&launches, STATUS_PASSED);
    assert_merges_into_whole(&server, "a.0.json a.1.json a.2.json");
    static const char *const bad_sets[] = {"a.0.json a.1.json", "a.[012].json a.1.json",
                                           "a.0.json a.1.json b.2.json"};
    for (size_t i = 0; i < COUNT_OF(bad_sets); i++) {
        struct program report = program_run("cd %s; weir report %s", scratch_path(""), bad_sets[i]);
        assert_status(&report, STATUS_USAGE);
        program_free(&report);
    }
    program_free(&launches);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_launcher_is_followed_only_when_it_started_several),
        cmocka_unit_test(each_rank_gets_files_of_its_own),
        cmocka_unit_test(a_start_is_read_in_any_zone),
        cmocka_unit_test(shards_wait_for_their_common_start),
        cmocka_unit_test(mpirun_shards_a_run_and_report_takes_only_the_whole_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
