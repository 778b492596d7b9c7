/* From a fault to its proof: the explorer finds each of the faults that only it can, and names the
 * trigger. The script that it hands over fails there, and passes on a sound server.
 */
#include "tests/support/program.h"

#include <string.h>

#define QUICK "--ttft 2ms --itl 1ms"

/* Faults that do not disturb each other share a run. */
enum run {
    OPTIONS,
    LOAD,
    CACHE,
    AGE,
    STALL,
    REST,
    RUN_COUNT,
};

static const char *const run_options[RUN_COUNT] = {
    [OPTIONS] = "--only explore/ --first-token-timeout 3s --stall-timeout 3s",
    [LOAD] = "--only explore/bystanders --explore 20s",
    [CACHE] = "--only explore/repeats --explore 20s",
    [AGE] = "--only explore/pace --explore 20s",
    [STALL] = "--only explore/pace --explore 10s --strict",
    [REST] = "--only explore/idle --idle 1500ms",
};

static const struct example {
    enum run run;
    const char *fault;
    const char *rule;
    const char *trigger;
} examples[] = {
    {OPTIONS, "option-crashes", "explore/survives", "`top_k"},
    {OPTIONS, "mixed-batch-wedges:member=min_p", "explore/survives", "`min_p"},
    {OPTIONS, "option-500", "explore/replies", "`presence_penalty"},
    {OPTIONS, "neighbour-derails", "explore/bystanders", "`frequency_penalty"},
    {OPTIONS, "stream-loses-logprobs", "explore/twins", "logprobs"},
    {OPTIONS, "end-token-in-stream", "explore/twins", "ends by itself"},
    {OPTIONS, "null-refused", "explore/replies", "`stop: null"},
    {OPTIONS, "empty-refused", "explore/replies:refused", "`stop: []"},
    {OPTIONS, "seeds-alike", "explore/options:varied", "a seed of its own"},
    {OPTIONS, "option-derails", "explore/options", "`user"},
    {OPTIONS, "option-collapses", "explore/options:text", "`top_p"},
    {OPTIONS, "option-ignored", "explore/options:ignored:bias", "`logit_bias"},
    {LOAD, "wrong-tokens-under-load", "explore/bystanders:text", "joined"},
    {CACHE, "wrong-tokens-on-cache-hit", "explore/repeats", "then the same"},
    {AGE, "ever-slower", "explore/pace", "serving requests"},
    {STALL, "option-stalls", "explore/pace:held-up", "`user"},
    {REST, "idle-death:delay=1s", "explore/idle", "idleness"},
};

static const cJSON *find_finding(const cJSON *result, const struct example *example)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(result, "checks")) {
        const char *trigger = json_get_text(json_get(entry, "evidence"), "trigger");
        if (text_starts_with(json_get_text(entry, "id"), example->rule) && trigger != NULL &&
            strstr(trigger, example->trigger) != NULL) {
            return entry;
        }
    }
    return NULL;
}

static struct program start_run(enum run run)
{
    struct buffer faults = {0};
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        if (examples[i].run == run) {
            buffer_printf(&faults, " --fault %s", examples[i].fault);
        }
    }
    struct program check = program_start(
        "weir check --launch 'weir serve --quiet --port {port} " QUICK "%s' %s --json -",
        faults.data, run_options[run]);
    buffer_free(&faults);
    return check;
}

/* The script meets its own fault alone. */
struct proof {
    struct test_server faulty;
    struct program runs[2]; /* without the fault, and with it */
};

static void start_proof(struct proof *proof, const struct example *example,
                        const struct program *check, const struct test_server *sound)
{
    cJSON *result = must_parse(check->out);
    const cJSON *finding = find_finding(result, example);
    if (finding == NULL) {
        fail_msg("no finding of %s names %s:\n%s", example->fault, example->trigger, check->err);
    }
    const char *script =
        scratch_file(example->fault, json_at(finding, "evidence.script")->valuestring);
    proof->faulty = test_server_start(QUICK " --fault %s", example->fault);
    proof->runs[false] = program_start("python3 -IS %s %s", script, sound->url);
    proof->runs[true] = program_start("python3 -IS %s %s", script, proof->faulty.url);
    cJSON_Delete(result);
}

TEST(each_fault_is_found_with_its_trigger_and_its_proof)
{
    struct program checks[RUN_COUNT];
    for (enum run run = 0; run < RUN_COUNT; run++) {
        checks[run] = start_run(run);
    }
    struct test_server sound = test_server_start(QUICK);
    struct proof proofs[COUNT_OF(examples)];
    for (enum run run = RUN_COUNT; run-- > 0;) {
        program_wait(&checks[run]);
        assert_status(&checks[run], 1);
        for (size_t i = 0; i < COUNT_OF(examples); i++) {
            if (examples[i].run == run) {
                start_proof(&proofs[i], &examples[i], &checks[run], &sound);
            }
        }
        program_free(&checks[run]);
    }
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        for (int has_fault = 0; has_fault <= 1; has_fault++) {
            program_wait(&proofs[i].runs[has_fault]);
            assert_status(&proofs[i].runs[has_fault], has_fault);
            program_free(&proofs[i].runs[has_fault]);
        }
        test_server_kill(&proofs[i].faulty);
    }
    test_server_stop(&sound);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_is_found_with_its_trigger_and_its_proof),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
