#include "lib/base/console.h"

#include "lib/base/clock.h"
#include "lib/base/secrets.h"
#include "lib/base/utf8.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LIVE_INTERVAL_NS (100 * NS_PER_MS)
#define PLAIN_INTERVAL_NS (5 * NS_PER_S)
#define ERASE_LINE "\r\033[K"
#define ERASE_LINE_ABOVE "\033[A\033[K"

static struct {
    pthread_mutex_t lock;
    size_t showing; /* live lines on the terminal */
    int64_t shown_ns;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_live(FILE *stream)
{
    return isatty(fileno(stream)) && !text_equal(getenv("TERM"), "dumb");
}

/* With the lock held. */
static void erase_progress(struct buffer *out)
{
    for (size_t i = 0; i < progress.showing; i++) {
        buffer_append_text(out, i == 0 ? ERASE_LINE : ERASE_LINE_ABOVE);
    }
    progress.showing = 0;
}

static void append_printable(struct buffer *out, const char *text)
{
    struct buffer raw = {0};
    buffer_append_text(&raw, text);
    secrets_redact(secrets_of_process(), &raw);
    utf8_append_printable(out, raw.data, raw.length);
    buffer_free(&raw);
}

PRINTF_LIKE(2, 0) static void write_line(const char *prefix, const char *format, va_list arguments)
{
    struct buffer text = {0};
    struct buffer line = {0};
    struct buffer erasure = {0};
    buffer_vprintf(&text, format, arguments);
    append_printable(&line, buffer_text(&text));
    pthread_mutex_lock(&progress.lock);
    erase_progress(&erasure);
    fprintf(stderr, "%s%s%s\n", buffer_text(&erasure), prefix, buffer_text(&line));
    pthread_mutex_unlock(&progress.lock);
    buffer_free(&erasure);
    buffer_free(&line);
    buffer_free(&text);
}

void console_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void console_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("weir: ", format, arguments);
    va_end(arguments);
}

/* A line that wraps could not be erased. */
static void fit_to_terminal(struct buffer *line)
{
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 &&
        line->length >= size.ws_col) {
        buffer_truncate(line, utf8_whole_prefix(line->data, size.ws_col - 1U));
    }
}

bool console_progress_is_due(void)
{
    pthread_mutex_lock(&progress.lock);
    int64_t waited_ns = clock_now_ns() - progress.shown_ns;
    pthread_mutex_unlock(&progress.lock);
    return waited_ns >= PLAIN_INTERVAL_NS || (waited_ns >= LIVE_INTERVAL_NS && is_live(stderr));
}

void console_progress_lines(const char *const *lines, size_t count)
{
    if (!console_progress_is_due()) {
        return;
    }
    bool live = is_live(stderr);
    struct buffer out = {0};
    pthread_mutex_lock(&progress.lock);
    buffer_append_text(&out, live && progress.showing == 0 ? ERASE_LINE : "");
    erase_progress(&out);
    for (size_t i = 0; i < count; i++) {
        struct buffer line = {0};
        append_printable(&line, lines[i]);
        if (live) {
            fit_to_terminal(&line);
        }
        buffer_printf(&out, "%s%s", i == 0 ? "" : live ? "\n" : "; ", buffer_text(&line));
        buffer_free(&line);
    }
    fprintf(stderr, "%s%s", buffer_text(&out), live ? "" : "\n");
    progress.showing = live ? count : 0;
    progress.shown_ns = clock_now_ns();
    pthread_mutex_unlock(&progress.lock);
    buffer_free(&out);
}

void console_progress(const char *format, ...)
{
    struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    console_progress_lines((const char *[]){buffer_text(&line)}, 1);
    buffer_free(&line);
}

void console_progress_end(void)
{
    struct buffer erasure = {0};
    pthread_mutex_lock(&progress.lock);
    erase_progress(&erasure);
    fputs(buffer_text(&erasure), stderr);
    pthread_mutex_unlock(&progress.lock);
    buffer_free(&erasure);
}

bool console_wants_color(FILE *stream)
{
    const char *no_color = getenv("NO_COLOR");
    return is_live(stream) && (no_color == NULL || no_color[0] == '\0');
}
