/* Every dataset format, through to the requests. The first byte chooses the file's extension. */
#include "bench/workload/workload.h"
#include "tests/support/testing.h"

#include <assert.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void make_first_item(const struct workload *workload, const struct dialect *dialect)
{
    static char model[] = "m";
    struct target target = {.dialect = dialect, .model = model};
    if (!workload_check(workload, &target, &(struct error){0})) {
        return;
    }
    struct conversation *conversation = conversation_create(workload, 0, 1);
    struct turn turn = {0};
    for (int32_t left = workload_turns(workload, 0); left > 0; left--) {
        conversation_next(conversation, &target, "yes", &turn);
        struct error error;
        cJSON *body = json_parse(turn.request.body.data, turn.request.body.length, &error);
        assert(body != NULL);
        cJSON_Delete(body);
    }
    turn_free(&turn);
    conversation_destroy(conversation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"rows", "rows.csv", "rows.json"};
    static const char *paths[COUNT_OF(names)];
    if (size == 0) {
        return 0;
    }
    size_t kind = data[0] % COUNT_OF(names);
    paths[kind] = paths[kind] != NULL ? paths[kind] : scratch_path(names[kind]);
    FILE *file = fopen(paths[kind], "wb");
    assert(file != NULL);
    fwrite(data + 1, 1, size - 1, file);
    fclose(file);
    struct error error;
    struct workload *workload =
        workload_create(&(struct workload_settings){paths[kind], .turns = data[0] >> 6}, &error);
    for (size_t i = 0; workload != NULL && dialects[i] != NULL; i++) {
        make_first_item(workload, dialects[i]);
    }
    workload_destroy(workload);
    return 0;
}
