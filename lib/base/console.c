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

static struct {
    pthread_mutex_t lock;
    bool showing; /* a live line is on the terminal */
    int64_t shown_ns;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_live(FILE *stream)
{
    return isatty(fileno(stream)) && !text_equal(getenv("TERM"), "dumb");
}

PRINTF_LIKE(2, 0)
static void append_printable(struct buffer *out, const char *format, va_list arguments)
{
    struct buffer raw = {0};
    buffer_vprintf(&raw, format, arguments);
    secrets_redact(secrets_of_process(), &raw);
    utf8_append_printable(out, raw.data, raw.length);
    buffer_free(&raw);
}

PRINTF_LIKE(2, 0) static void write_line(const char *prefix, const char *format, va_list arguments)
{
    struct buffer line = {0};
    append_printable(&line, format, arguments);
    pthread_mutex_lock(&progress.lock);
    fprintf(stderr, "%s%s%s\n", progress.showing ? ERASE_LINE : "", prefix, buffer_text(&line));
    progress.showing = false;
    pthread_mutex_unlock(&progress.lock);
    buffer_free(&line);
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

void console_progress(const char *format, ...)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&progress.lock);
    int64_t waited_ns = now_ns - progress.shown_ns;
    if (waited_ns >= PLAIN_INTERVAL_NS || (waited_ns >= LIVE_INTERVAL_NS && is_live(stderr))) {
        struct buffer line = {0};
        va_list arguments;
        va_start(arguments, format);
        append_printable(&line, format, arguments);
        va_end(arguments);
        progress.shown_ns = now_ns;
        progress.showing = is_live(stderr);
        if (progress.showing) {
            fit_to_terminal(&line);
            fprintf(stderr, ERASE_LINE "%s", buffer_text(&line));
        } else {
            fprintf(stderr, "%s\n", buffer_text(&line));
        }
        buffer_free(&line);
    }
    pthread_mutex_unlock(&progress.lock);
}

void console_progress_end(void)
{
    pthread_mutex_lock(&progress.lock);
    if (progress.showing) {
        fputs(ERASE_LINE, stderr);
    }
    progress.showing = false;
    pthread_mutex_unlock(&progress.lock);
}

bool console_wants_color(FILE *stream)
{
    const char *no_color = getenv("NO_COLOR");
    return is_live(stream) && (no_color == NULL || no_color[0] == '\0');
}
