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

static void make_json(struct buffer *out, const struct subject *subject)
{
    result_file_write(out, subject->assessments[0], &subject->brief->verdict);
}

static void make_html(struct buffer *out, const struct subject *subject)
{
    struct document *page = describe(subject, true);
    render_html(out, page);
    document_destroy(page);
}

static void make_junit(struct buffer *out, const struct subject *subject)
{
    render_junit(out, subject->brief);
}

static void make_markdown(struct buffer *out, const struct subject *subject)
{
    render_markdown(out, subject->brief);
}

static void make_vllm_json(struct buffer *out, const struct subject *subject)
{
    result_file_write_vllm(out, subject->assessments[0]);
}

/* The result file comes first: every other format can be made from it later. */
static const struct format {
    size_t path_offset;
    void (*make)(struct buffer *out, const struct subject *subject);
} formats[] = {
    {offsetof(struct output_paths, json), make_json},
    {offsetof(struct output_paths, html), make_html},
    {offsetof(struct output_paths, junit), make_junit},
    {offsetof(struct output_paths, markdown), make_markdown},
    {offsetof(struct output_paths, vllm_json), make_vllm_json},
};

static const char *path_for(const struct output_paths *paths, const struct format *format)
{
    return *(const char *const *)((const char *)paths + format->path_offset);
}

/* A reader that has seen enough, such as head, is no failure. Nor is a terminal that has closed,
 * unless the result file was to go there. */
static bool print(const struct buffer *content, bool is_result_file)
{
    fwrite(buffer_text(content), 1, content->length, stdout);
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

/* A long run must outlive a disk that filled up meanwhile. */
static void save_elsewhere(const struct buffer *content)
{
    const char *folder = getenv("TMPDIR");
    char *path = text_format("%s/weir-result-%08x.json", folder != NULL ? folder : P_tmpdir,
                             (unsigned)random_entropy());
    if (file_replace(path, content->data, content->length, &(struct error){0})) {
        console_error("the result was saved as %s instead", path);
    }
    free(path);
}

static bool write_format(const struct format *format, const char *path,
                         const struct subject *subject)
{
    struct buffer content = {0};
    struct error error;
    format->make(&content, subject);
    bool written = true;
    if (output_is_standard(path)) {
        written = print(&content, format->make == make_json);
    } else if (!file_replace(path, content.data, content.length, &error)) {
        console_error("%s", error.message);
        written = false;
    }
    if (!written && format->make == make_json) {
        save_elsewhere(&content);
    }
    buffer_free(&content);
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
        written &= print(&text, false);
        buffer_free(&text);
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
