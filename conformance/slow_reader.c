#include "conformance/slow_reader.h"

#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/units.h"

#include <string.h>

#define ANSWER_NS (1200 * NS_PER_MS)
#define PAUSE_MARGIN_NS (300 * NS_PER_MS)
#define LONGEST_ANSWER_NS (3 * NS_PER_S)
/* The reader announces a small window and small segments. Linux then blocks the sender after 30 to
 * 80 kB, and a server may keep 64 kB more before it notices. */
#define UNBUFFERABLE_BYTES (256 * KIB)

enum {
    LEAST_TOKENS = 16,
    /* Their events are about as much as a socket takes. */
    PRESSING_LEAST_TOKENS = 256,
    PRESSING_TOKENS = 640,
    MOST_TOKENS = 30000,
};

/* A request for logprobs, if the target sends them: they make each event far longer; else NULL. */
static const char *bulky_members(struct check_context *check)
{
    unsigned has = check->run->has;
    if (!(has & NEEDS_OPENAI)) {
        return NULL;
    }
    struct ask trial = {.stream = true, .tokens = 2, .special = true, .first_use = true};
    trial.members =
        has & NEEDS_CHAT ? "{\"logprobs\":true,\"top_logprobs\":20}" : "{\"logprobs\":5}";
    const struct probe *probe = probe_run(check, trial);
    return probe_is_ok(probe) && strstr(buffer_text(&probe->wire), "top_logprobs") != NULL
               ? trial.members
               : NULL;
}

struct ask slow_reader_ask(struct check_context *check)
{
    const struct run *run = check->run;
    const char *members = bulky_members(check);
    int32_t tokens = run->settings->long_tokens;
    if (tokens == 0) {
        int32_t pressing = ask_tokens_in(run, LONGEST_ANSWER_NS, 0, PRESSING_TOKENS);
        bool lengthen = members == NULL && pressing >= PRESSING_LEAST_TOKENS;
        tokens = ask_tokens_in(run, ANSWER_NS, lengthen ? pressing : LEAST_TOKENS, MOST_TOKENS);
    }
    struct ask ask = answer_of(check, tokens, true);
    ask.members = members;
    ask.special = true;
    return ask;
}

struct slow_reader slow_reader_start(struct check_context *check, struct ask ask)
{
    struct probe *probe = NULL;
    ask.small_window = true;
    do {
        ask.tokens = answer_of(check, ask.tokens, true).tokens;
        struct batch batch = batch_start(check, ask, 1);
        wait_for_content(&batch);
        probe = batch_at(&batch, 0);
    } while (probe->ended && ask_shorter(probe));
    probe_pause(probe, true);
    int64_t answer_ns = ask.tokens * check->run->baseline.token_ns;
    return (struct slow_reader){probe, answer_ns,
                                clock_now_ns() + answer_ns + answer_ns / 4 + PAUSE_MARGIN_NS};
}

/* What was buffered comes at once. If the rest comes at the model's pace, and at that pace would
 * have been made long ago, the server was waiting for us. */
static bool was_held_back(const struct slow_reader *reader, int64_t resumed_ns)
{
    const struct probe *probe = reader->probe;
    size_t count = probe->pieces.count;
    if (count == 0) {
        return false;
    }
    int64_t first_ns = probe->pieces.items[0].time_ns;
    int64_t last_ns = probe->pieces.items[count - 1].time_ns;
    int64_t unhindered_ns = 4 * (last_ns - probe->pieces.items[count - 1 - count / 4].time_ns);
    return last_ns - resumed_ns > MAX(reader->answer_ns / 2, PAUSE_MARGIN_NS) &&
           last_ns - first_ns - unhindered_ns > (resumed_ns - first_ns) / 4 * 3;
}

bool slow_reader_finish(struct check_context *check, const struct slow_reader *reader)
{
    struct probe *probe = reader->probe;
    if (probe->ended && !probe_was_served(probe)) {
        check_unsure(check, "there was no stream to read slowly: %s", probe_story(probe).text);
        return false;
    }
    wait_for_time(check, reader->resume_ns - clock_now_ns());
    int64_t resumed_ns = clock_now_ns();
    probe_pause(probe, false);
    wait_for_end(probe);
    /* With HTTP/2, libcurl itself goes on reading. */
    bool overflowed =
        !check->run->target->http2 && probe->facts->bytes > (int64_t)UNBUFFERABLE_BYTES;
    if (overflowed || was_held_back(reader, resumed_ns)) {
        return true;
    }
    check_unsure(check,
                 "no harm seen, but socket buffers could hold all %s that went unread; "
                 "--long-tokens sends more",
                 units_bytes((uint64_t)probe->facts->bytes).text);
    return false;
}
