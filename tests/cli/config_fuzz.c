/* A --config file. */
#include "cli/config_file.h"
#include "tests/support/testing.h"

#include <assert.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *path;
    path = path != NULL ? path : scratch_path("config");
    FILE *file = fopen(path, "wb");
    assert(file != NULL);
    fwrite(data, 1, size, file);
    fclose(file);
    struct config_file config = {0};
    config_file_read(path, &config, &(struct error){0});
    for (size_t i = 0; i < config.lines.count; i++) {
        assert(config.lines.items[i].name != NULL || config.lines.items[i].value != NULL);
    }
    config_file_free(&config);
    return 0;
}
