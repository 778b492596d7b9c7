/* A --records file, through to the result file that is made from it, which must open again. */
#include "reports/file/records_file.h"
#include "reports/file/result_file.h"
#include "tests/reports/made_up.h"
#include "tests/support/testing.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *path;
    path = path != NULL ? path : scratch_path("records");
    FILE *file = fopen(path, "wb");
    assert(file != NULL);
    fwrite(data, 1, size, file);
    fclose(file);
    struct error error;
    struct result *result = records_file_read(path, &error);
    if (result == NULL) {
        return 0;
    }
    char *text = result_text(result);
    cJSON *root = json_parse(text, strlen(text), &error);
    struct result *again = result_from_json(root, &error);
    assert(again != NULL);
    result_destroy(again);
    cJSON_Delete(root);
    free(text);
    result_destroy(result);
    return 0;
}
