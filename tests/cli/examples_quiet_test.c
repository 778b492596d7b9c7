/* Runs the `sh` examples of the README and docs/. Each weir in them must exit with 0, unless its
 * line ends in a comment such as "# exits with 1". */
#include "tests/support/program.h"

#include <glob.h>
#include <libgen.h>
#include <string.h>

#define EXAMPLE_START "```sh\n"
#define EXAMPLE_END "\n```"
/* Stands on the line before an example that needs a model, a GPU, a cluster or minutes. */
#define NOT_RUN "<!-- not run"

/* A wrong exit code is written down, because set -e does not see into a background job.
 *
 * Speed is not what is tested. So limits in milliseconds become seconds, comparisons allow more,
 * and a run that the machine disturbed may say so and give no verdict. Exploring takes minutes. */
static const char runner[] =
    "weir() {\n"
    "    local status=0 said=$(mktemp -p .)\n"
    "    [[ $1 != compare || $* == *--tolerance* ]] || set -- \"$@\" --tolerance 50%\n"
    "    [[ $1 != check || $* =~ --only|--explore ]] || set -- \"$@\" --explore 0\n"
    "    command weir \"$@\" | tee $said || status=${PIPESTATUS[0]}\n"
    "    ((status == 3)) && tr -s ' \\n' ' ' <$said |\n"
    "        grep -qE 'harness was the bottleneck|more runs would' && return\n"
    "    ((status == ${expected:-0})) || echo \"exit code $status from weir $*\" >>wrong\n"
    "}\n"
    "mkdir $1.d; cd $1.d\n"
    "sed -Ei \"s/localhost:8000/127.0.0.1:$2/g; s/^(.*)# exits with ([0-9]).*/expected=\\2 \\1/\" "
    "$1\n"
    "sed -Ei 's/(<[0-9]+)ms/\\1s/g' $1\n"
    "set -ex -o pipefail\n"
    ". $1\n"
    "! cat wrong >&2\n";

static bool is_marked_not_run(const char *page, const char *example)
{
    const char *line = example > page ? memrchr(page, '\n', (size_t)(example - page - 1)) : NULL;
    return line != NULL && text_starts_with(line + 1, NOT_RUN);
}

/* A page's examples make one script, so that later ones can use the files of earlier ones. */
static void append_examples(struct buffer *script, const char *page)
{
    for (const char *at = strstr(page, EXAMPLE_START); at != NULL;
         at = strstr(at + 1, EXAMPLE_START)) {
        const char *body = at + strlen(EXAMPLE_START);
        if (!is_marked_not_run(page, at)) {
            buffer_append(script, body, (size_t)(strstr(body, EXAMPLE_END) - body) + 1);
        }
    }
}

struct trial {
    struct test_server server;
    struct program script;
};

/* A simulator stands for localhost:8000. */
static struct trial trial_start(const char *name, const char *examples)
{
    static const char *runner_path;
    runner_path = runner_path != NULL ? runner_path : scratch_file("runner", runner);
    struct trial trial = {test_server_start("--quiet --allow-fault-header")};
    trial.script = program_start("exec bash %s %s %d", runner_path, scratch_file(name, examples),
                                 trial.server.port);
    return trial;
}

static void trial_finish(struct trial trial, int status)
{
    program_wait(&trial.script);
    assert_status(&trial.script, status);
    program_free(&trial.script);
    test_server_stop(&trial.server);
}

TEST(a_wrong_exit_code_is_noticed)
{
    trial_finish(trial_start("background", "weir check 127.0.0.1:1 & wait\n"), 1);
    trial_finish(trial_start("marked", "weir --version  # exits with 1\n"), 1);
}

/* The pages mostly wait, so they run side by side. */
TEST(the_examples_run)
{
    glob_t paths;
    assert_int_equal(glob(WEIR_SOURCE_DIR "/{README,docs/*}.md", GLOB_BRACE, NULL, &paths), 0);
    ARRAY_OF(struct trial) waiting = {0};
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        char *page = must_read(paths.gl_pathv[i]);
        struct buffer examples = {0};
        append_examples(&examples, page);
        if (examples.length > 0) {
            struct trial trial = trial_start(basename(paths.gl_pathv[i]), examples.data);
            *ARRAY_ADD(&waiting) = trial;
        }
        buffer_free(&examples);
        free(page);
    }
    assert_true(waiting.count > 0);
    for (size_t i = 0; i < waiting.count; i++) {
        trial_finish(waiting.items[i], 0);
    }
    free(waiting.items);
    globfree(&paths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_exit_code_is_noticed),
        cmocka_unit_test(the_examples_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
