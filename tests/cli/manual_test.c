/* Keeps the README and docs/ in step with the program. */
#include "lib/base/file.h"
#include "tests/support/program.h"

#include <glob.h>
#include <libgen.h>
#include <string.h>

#define OPTION_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

static const char *const commands[] = {"check",  "bench", "plan", "compare",
                                       "report", "lint",  "serve"};

struct manual {
    glob_t paths;
    struct text_list pages;
    struct buffer whole;
    char *helps[COUNT_OF(commands)];
};

static int read_manual(void **state)
{
    struct manual *manual = MEMORY_NEW(struct manual, 1);
    glob(WEIR_SOURCE_DIR "/{README,docs/*}.md", GLOB_BRACE, NULL, &manual->paths);
    for (size_t i = 0; i < manual->paths.gl_pathc; i++) {
        char *page = must_read(manual->paths.gl_pathv[i]);
        buffer_append_text(&manual->whole, page);
        *ARRAY_ADD(&manual->pages) = page;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct program help = program_run("weir %s --help", commands[i]);
        manual->helps[i] = text_copy(help.out);
        program_free(&help);
    }
    *state = manual;
    return manual->pages.count > 1 ? 0 : -1;
}

static int free_manual(void **state)
{
    struct manual *manual = *state;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        free(manual->helps[i]);
    }
    globfree(&manual->paths);
    text_list_free(&manual->pages);
    buffer_free(&manual->whole);
    free(manual);
    return 0;
}

static bool mentions(const char *text, const char *option, size_t length)
{
    const char *end = text + strlen(text);
    for (const char *at = memmem(text, (size_t)(end - text), option, length); at != NULL;
         at = memmem(at + 1, (size_t)(end - at - 1), option, length)) {
        if (strspn(at, OPTION_LETTERS) == length) {
            return true;
        }
    }
    return false;
}

/* Every option in the first `length` bytes of `text` must be in `reference`. */
static void assert_options_within(const char *text, size_t length, const char *reference)
{
    for (const char *at = strstr(text, " --"); at != NULL && at < text + length;
         at = strstr(at + 1, " --")) {
        size_t size = strspn(at + 1, OPTION_LETTERS);
        if (!mentions(reference, at + 1, size) && !text_starts_with(at, " --help")) {
            fail_msg("%.*s has no counterpart; it is in: %.60s", (int)size, at + 1, text);
        }
    }
}

TEST(every_help_starts_with_an_example_and_is_documented)
{
    const struct manual *manual = *state;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *help = manual->helps[i];
        assert_true(text_starts_with(help, "Example: "));
        const char *after_example = strchr(help, '\n');
        assert_options_within(after_example, strlen(after_example), manual->whole.data);
    }
}

/* A command ends with its line, its code span, a pipe, a comment, or the command that it launches.
 */
static size_t command_length(const char *command)
{
    size_t length = strcspn(command, "\n`|#&");
    const char *launched = memmem(command, length, "--launch '", strlen("--launch '"));
    if (launched != NULL) {
        return (size_t)(launched - command);
    }
    return command[length] == '\n' && command[length - 1] == '\\'
               ? length + 1 + command_length(command + length + 1)
               : length;
}

TEST(every_documented_command_has_its_options)
{
    const struct manual *manual = *state;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        char *start = text_format("weir %s ", commands[i]);
        for (const char *at = strstr(manual->whole.data, start); at != NULL;
             at = strstr(at + 1, start)) {
            assert_options_within(at, command_length(at), manual->helps[i]);
        }
        free(start);
    }
}

TEST(every_link_leads_somewhere)
{
    const struct manual *manual = *state;
    for (size_t i = 0; i < manual->pages.count; i++) {
        char *path = text_copy(manual->paths.gl_pathv[i]);
        const char *folder = dirname(path);
        for (const char *at = strstr(manual->pages.items[i], "]("); at != NULL;
             at = strstr(at + 1, "](")) {
            char *linked = text_format("%s/%.*s", folder, (int)strcspn(at + 2, "#)"), at + 2);
            if (!text_starts_with(at + 2, "http") && !file_exists(linked)) {
                fail_msg("%s links to %s", manual->paths.gl_pathv[i], linked);
            }
            free(linked);
        }
        free(path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_help_starts_with_an_example_and_is_documented),
        cmocka_unit_test(every_documented_command_has_its_options),
        cmocka_unit_test(every_link_leads_somewhere),
    };
    return cmocka_run_group_tests(tests, read_manual, free_manual);
}
