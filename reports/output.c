#include "reports/output.h"

#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/random.h"
#include "reports/describe/describe.h"
#include "reports/file/result_file.h"
#include "reports/render/render.h"
#include "reports/result/result_redact.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What is to be reported. A page is described only if it is wanted, since charts take time. */
struct subject {
    struct assessment *const *assessments;
    const char *const *names; /* of results side by side */
    size_t count;
    struct document *brief;
};

static struct document *describe(const struct subject *subject, bool as_page)
{
    return subject->count == 1 ? describe_result(subject->assessments[0], as_page)
                               : describe_side_by_side(subject->assessments, subject->names,
                                                       subject->count, as_page);
}

static void print_json(FILE *out, const struct subject *subject)
{
    result_file_print(out, subject->assessments[0], &subject->brief->verdict);
}

static void print_text(FILE *out, struct buffer text)
{
    fwrite(buffer_text(&text), 1, text.length, out);
    buffer_free(&text);
}

static void print_html(FILE *out, const struct subject *subject)
{
    struct buffer text = {0};
    struct document *page = describe(subject, true);
    render_html(&text, page);
    document_destroy(page);
    print_text(out, text);
}

static void print_junit(FILE *out, const struct subject *subject)
{
    struct buffer text = {0};
    render_junit(&text, subject->brief);
    print_text(out, text);
}

static void print_markdown(FILE *out, const struct subject *subject)
{
    struct buffer text = {0};
    render_markdown(&text, subject->brief);
    print_text(out, text);
}

static void print_vllm_json(FILE *out, const struct subject *subject)
{
    struct buffer text = {0};
    result_file_write_vllm(&text, subject->assessments[0]);
    print_text(out, text);
}

/* The result file comes first: every other format can be made from it later. */
static const struct format {
    size_t path_offset;
    void (*print)(FILE *out, const struct subject *subject);
} formats[] = {
    {offsetof(struct output_paths, json), print_json},
    {offsetof(struct output_paths, html), print_html},
    {offsetof(struct output_paths, junit), print_junit},
    {offsetof(struct output_paths, markdown), print_markdown},
    {offsetof(struct output_paths, vllm_json), print_vllm_json},
};

static const char *path_for(const struct output_paths *paths, const struct format *format)
{
    return *(const char *const *)((const char *)paths + format->path_offset);
}

/* A reader that has seen enough, such as head, is no failure. Nor is a terminal that has closed,
 * unless the result file was to go there. */
static bool flush_stdout(bool is_result_file)
{
    if (fflush(stdout) == 0 && !ferror(stdout)) {
        return true;
    }
    int cause = errno;
    struct stat status;
    bool hung_up = cause == EIO && fstat(STDOUT_FILENO, &status) == 0 && S_ISCHR(status.st_mode);
    if (cause == EPIPE || (hung_up && !is_result_file)) {
        return true;
    }
    console_error("cannot write to standard output: %s", strerror(cause));
    return false;
}

static bool save(const struct format *format, const char *path, const struct subject *subject,
                 struct error *error)
{
    struct file_draft draft;
    if (!file_draft_open(&draft, path, error)) {
        return false;
    }
    format->print(draft.stream, subject);
    return file_draft_commit(&draft, error);
}

/* A long run must outlive a disk that filled up meanwhile. */
static void save_elsewhere(const struct format *format, const struct subject *subject)
{
    const char *folder = getenv("TMPDIR");
    char *path = text_format("%s/weir-result-%08x.json", folder != NULL ? folder : P_tmpdir,
                             (unsigned)random_entropy());
    if (save(format, path, subject, &(struct error){0})) {
        console_error("the result was saved as %s instead", path);
    }
    free(path);
}

static bool write_format(const struct format *format, const char *path,
                         const struct subject *subject)
{
    struct error error;
    bool written = true;
    if (output_is_standard(path)) {
        format->print(stdout, subject);
        written = flush_stdout(format->print == print_json);
    } else if (!save(format, path, subject, &error)) {
        console_error("%s", error.message);
        written = false;
    }
    if (!written && format->print == print_json) {
        save_elsewhere(format, subject);
    }
    return written;
}

static enum status deliver(const struct output_paths *paths, struct subject subject)
{
    bool written = true;
    bool wants_text = true;
    subject.brief = describe(&subject, false);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const char *path = path_for(paths, &formats[i]);
        if (path != NULL) {
            written &= write_format(&formats[i], path, &subject);
            wants_text &= !output_is_standard(path);
        }
    }
    if (wants_text) {
        struct buffer text = {0};
        render_text(&text, subject.brief, console_wants_color(stdout));
        print_text(stdout, text);
        written &= flush_stdout(false);
    }
    enum status status = subject.brief->status;
    document_destroy(subject.brief);
    return written || status == STATUS_FAILED ? status : STATUS_USAGE;
}

enum status output_deliver(const struct output_paths *paths, struct result *result)
{
    result_redact(result);
    struct assessment *assessment = assessment_create(result);
    enum status status = deliver(paths, (struct subject){&assessment, NULL, 1});
    assessment_destroy(assessment);
    return status;
}

enum status output_deliver_set(const struct output_paths *paths, const struct result_set *set)
{
    size_t count = set->results.count;
    struct assessment **assessments = MEMORY_NEW(struct assessment *, count);
    const char **names = MEMORY_NEW(const char *, count);
    for (size_t i = 0; i < count; i++) {
        result_redact(set->results.items[i].result);
        assessments[i] = assessment_create(set->results.items[i].result);
        names[i] = set->results.items[i].name;
    }
    enum status status = deliver(paths, (struct subject){assessments, names, count});
    for (size_t i = 0; i < count; i++) {
        assessment_destroy(assessments[i]);
    }
    free(assessments);
    free(names);
    return status;
}
