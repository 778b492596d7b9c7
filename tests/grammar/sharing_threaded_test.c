#include "tests/grammar/walker.h"
#include "tests/support/testing.h"

#include <pthread.h>

enum {
    THREADS = 3,
    WALKS = 4,
};

/* Its counts make a new set at every character, so the cache fills several times, in mid-walk. */
static const char schema_text[] =
    "{\"type\":\"array\",\"minItems\":30,\"items\":{\"type\":\"array\",\"maxItems\":2,"
    "\"items\":{\"type\":\"string\",\"minLength\":2,\"maxLength\":12}}}";

struct job {
    struct grammar *grammar;
    uint64_t seed;
    struct buffer texts;
};

static void *run_job(void *context)
{
    struct job *job = context;
    struct walk walk = {random_stream(job->seed, "walks"), 150};
    for (int i = 0; i < WALKS; i++) {
        walker_walk(job->grammar, &walk);
        buffer_append(&job->texts, walk.text.data, walk.text.length);
    }
    buffer_free(&walk.text);
    return NULL;
}

TEST(walks_on_a_shared_grammar_are_those_made_alone)
{
    struct error error;
    cJSON *schema = must_parse(schema_text);
    struct grammar *shared = walker_compile(schema, &error);
    struct job jobs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (struct job){shared, (uint64_t)i};
        assert_int_equal(pthread_create(&threads[i], NULL, run_job, &jobs[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        struct job alone = {walker_compile(schema, &error), (uint64_t)i};
        run_job(&alone);
        pthread_join(threads[i], NULL);
        assert_true(alone.texts.length > 0 && buffer_equal(&alone.texts, &jobs[i].texts));
        grammar_release(alone.grammar);
        buffer_free(&alone.texts);
        buffer_free(&jobs[i].texts);
    }
    grammar_release(shared);
    cJSON_Delete(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walks_on_a_shared_grammar_are_those_made_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
