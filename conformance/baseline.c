/* The first requests of a run. The faults that checks look for may strike these too, so each is
 * tried a few times, and counts as soon as it brings any content. */
#include "conformance/baseline.h"

#include "conformance/expect.h"
#include "conformance/reference.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/http_status.h"

/* The first request may have to load the model. */
#define COLD_START_NS (20 * NS_PER_S)
#define RETRY_PAUSE_NS (200 * NS_PER_MS)
#define MEASURING_NS (600 * NS_PER_MS)
#define PROMPT_HEADERS_NS (8 * NS_PER_MS)
#define OVERSIZE_NS (5 * NS_PER_S)
#define MEASURABLE_NS (200 * NS_PER_MS)
#define UNANSWERED "the target answered none of the first requests"

enum {
    ATTEMPTS = 4,
    FIRST_TOKENS = 12,
    MOST_TOKENS = 400,
    /* Room for the reasoning that a model does in private before a short answer. */
    REASONING_TOKENS = 1024,
    FIRST_PROMPT_WORDS = 32,
    MOST_PROMPT_WORDS = 2048,
    PROMPT_GROWTH = 8,
    LEAST_OVERSIZE_WORDS = 8192,
    MOST_OVERSIZE_WORDS = 40000,
    MOST_KNOWN_CONTEXT = 1100000,
};

static bool was_answered(const struct probe *probe)
{
    enum outcome outcome = probe->status->outcome;
    return probe->ended && outcome != OUTCOME_HANG &&
           (outcome == OUTCOME_OK || probe->facts->content_chunks > 0);
}

static bool objects_to_a_member(const struct probe *probe)
{
    return probe->status->http_status == HTTP_STATUS_BAD_REQUEST ||
           probe->status->http_status == HTTP_STATUS_UNPROCESSABLE;
}

static struct probe *insist(struct check_context *check, struct ask ask)
{
    struct probe *probe = probe_run(check, ask);
    for (int attempt = 1; attempt < ATTEMPTS && !was_answered(probe) && !probe_was_refused(probe) &&
                          probe->status->outcome != OUTCOME_HANG;
         attempt++) {
        wait_for_time(check, RETRY_PAUSE_NS);
        probe = probe_run(check, ask);
    }
    probe->ask.special |= probe_was_refused(probe);
    return probe;
}

/* Gives up members of the request for as long as that may help, and no more than helped. */
static struct probe *negotiate(struct check_context *check, struct ask ask)
{
    size_t concessions = check->run->baseline.concessions;
    struct probe *first = insist(check, ask);
    struct probe *probe = first;
    while (objects_to_a_member(probe) && ask_concede(check->run)) {
        probe = insist(check, ask);
    }
    if (probe_was_refused(probe)) {
        check->run->baseline.concessions = concessions;
        return first;
    }
    return probe;
}

/* True unless the target is silent, in either mode, for one deadline. */
static bool wake(struct check_context *check)
{
    struct run *run = check->run;
    bool patient = run->target->first_token_timeout_ns == 0;
    int64_t head_start_ns = patient ? COLD_START_NS : wait_deadline_ns(run, false) / 2;
    struct ask ask = tiny_answer(false);
    ask.allowance_ns = head_start_ns;
    struct probe *plain = probe_start(check, ask);
    wait_for_end_within(plain, head_start_ns);
    plain->ask.allowance_ns = 0;
    if (plain->ended) {
        plain->ask.special = probe_was_refused(plain);
        return true;
    }
    struct probe *streamed = probe_start(check, tiny_answer(true));
    wait_for_all(check);
    plain->had_company = streamed->had_company = false;
    plain->ask.special = probe_was_refused(plain);
    streamed->ask.special = probe_was_refused(streamed);
    if (plain->status->outcome != OUTCOME_HANG) {
        return true;
    }
    if (streamed->status->outcome != OUTCOME_HANG && (run->has & NEEDS_STREAMS)) {
        run->has &= ~(unsigned)NEEDS_PLAIN;
        return true;
    }
    check_fail(check, streamed, "the target answers no request, not even for one token");
    check_observe(check, "%s", probe_story(plain).text);
    observe_health(check);
    return false;
}

static void stop_early(struct check_context *check, const char *reason)
{
    probes_watch(check);
    if (check->run->stopped == NULL && !check->was_paused) {
        run_stop(check->run, text_copy(reason));
    }
}

static void give_up(struct check_context *check, const struct probe *probe)
{
    struct run *run = check->run;
    if (run->stopped != NULL || check->was_paused) {
        return;
    }
    if (probe_was_refused(probe) || probe->status->outcome == OUTCOME_REJECTED ||
        probe->status->http_status / 100 == 3) {
        text_list_add(&run->result->invalid_reasons, "the target refused the first requests: %s",
                      probe->status->cause);
    } else {
        check_fail(check, probe, "the target completes no request");
    }
    stop_early(check,
               probe->status->outcome == OUTCOME_REJECTED ? probe->status->cause : UNANSWERED);
}

static bool has_said_something(const struct run *run)
{
    bool said = false;
    for (size_t index = 0; index < run->probes.count && !said; index++) {
        const struct probe *probe = run->probes.items[index];
        char *text = answer_text(probe);
        said = text[0] != '\0' || probe->choices[0].tool_count > 0;
        free(text);
    }
    return said;
}

/* Every rule about text holds in an answer that has none. A model may have nothing to say to one
 * prompt, or spend a low cap on reasoning that it does not show. */
static void expect_text(struct check_context *check)
{
    struct run *run = check->run;
    const struct probe *probe = NULL;
    for (int32_t topic = 1; topic < TOPIC_COUNT && !has_said_something(run); topic++) {
        probe = probe_run(check, short_answer(check, topic, topic % 2 == 0));
    }
    if (has_said_something(run) || probe == NULL || check->was_paused) {
        return;
    }
    struct ask roomy = answer_of(check, REASONING_TOKENS, true);
    roomy.ignore_eos = false;
    roomy.special = true;
    roomy.allowance_ns = REASONING_TOKENS * run->baseline.token_ns;
    const struct probe *longest = probe_run(check, roomy);
    if (has_said_something(run) || longest->facts->usage.reasoning > 0) {
        return; /* the run goes on, but expect_content will deny it a verdict */
    }
    if (longest->status->outcome == OUTCOME_REJECTED) {
        give_up(check, longest);
    } else {
        check_fail(check, probe, "no answer has any text, whatever the prompt and the cap");
        stop_early(check, "the target generates no text");
    }
}

/* The time that an answer took beyond a one-token answer also holds where nothing is streamed. */
static void learn_speed(struct baseline *baseline, const struct probe *probe)
{
    int32_t tokens = probe_tokens(probe);
    if (!was_answered(probe) || tokens < 2) {
        return;
    }
    int64_t span_ns = probe->facts->last_content_ns - probe->facts->first_content_ns;
    int64_t beyond_ns = probe_duration_ns(probe) - baseline->first_token_ns;
    baseline->buffers = span_ns < beyond_ns / 2;
    baseline->token_ns = MAX(baseline->buffers ? beyond_ns : span_ns, 0) / (tokens - 1);
    baseline->prompt_headers |=
        probe->ask.stream && probe->status->headers_ns - probe->status->sent_ns < PROMPT_HEADERS_NS;
}

static void measure_answers(struct check_context *check)
{
    struct run *run = check->run;
    struct baseline *baseline = &run->baseline;
    struct ask ask = {.stream = true,
                      .tokens = ask_tokens_in(run, MEASURING_NS, 2 * FIRST_TOKENS, MOST_TOKENS)};
    struct probe *natural = probe_run(check, ask);
    if (natural->status->outcome == OUTCOME_HANG) {
        return;
    }
    learn_speed(baseline, natural);
    bool ends_by_itself = text_equal(natural->facts->finish_reason, "stop");

    ask.ignore_eos = ask.special = true;
    ask.tokens = ends_by_itself ? ask.tokens : 2;
    struct probe *forced = insist(check, ask);
    baseline->takes_ignore_eos = was_answered(forced);
    if (ends_by_itself) {
        learn_speed(baseline, forced);
    }
}

static void measure_first_token(struct check_context *check)
{
    int64_t least_ns = INT64_MAX;
    for (int attempt = 0; attempt < 2; attempt++) {
        struct probe *probe = probe_run(check, tiny_answer(false));
        least_ns = was_answered(probe) ? MIN(least_ns, probe_duration_ns(probe)) : least_ns;
    }
    check->run->baseline.first_token_ns = least_ns != INT64_MAX ? least_ns : 0;
}

void baseline_measure(struct check_context *check)
{
    struct run *run = check->run;
    if (!wake(check)) {
        stop_early(check, UNANSWERED);
        return;
    }
    struct probe *latest = negotiate(check, tiny_answer(false));
    bool is_limited = latest->status->outcome == OUTCOME_REJECTED;
    if (!was_answered(latest) && !latest->ask.stream) {
        run->has &= ~(unsigned)NEEDS_PLAIN;
    }
    if ((run->has & NEEDS_STREAMS) && !is_limited) {
        latest = negotiate(check, (struct ask){.stream = true, .tokens = FIRST_TOKENS});
        run->has &= was_answered(latest) ? ~0U : ~(unsigned)NEEDS_STREAMS;
    }
    /* A 429 or 503 does not show that the target lacks that kind of request. */
    if (!(run->has & (NEEDS_PLAIN | NEEDS_STREAMS)) ||
        latest->status->outcome == OUTCOME_REJECTED) {
        give_up(check, latest);
        return;
    }
    measure_first_token(check);
    if ((run->has & NEEDS_TEXT) && run->upstream == NULL) {
        learn_speed(&run->baseline, was_answered(latest)
                                        ? latest
                                        : probe_run(check, (struct ask){.tokens = FIRST_TOKENS}));
        measure_answers(check);
        expect_text(check);
    }
}

int32_t baseline_prompt_words(struct check_context *check, int64_t duration_ns)
{
    struct baseline *baseline = &check->run->baseline;
    int64_t word_ns = MAX(baseline->token_ns, 1);
    int64_t beyond_ns = 0;
    for (int32_t words = FIRST_PROMPT_WORDS;
         baseline->prompt_word_ns == 0 && words <= MOST_PROMPT_WORDS && beyond_ns < MEASURABLE_NS;
         words *= PROMPT_GROWTH) {
        struct probe *probe = probe_run(
            check,
            (struct ask){.stream = true, .tokens = 1, .filler_words = words, .special = true});
        if (!was_answered(probe)) {
            break;
        }
        beyond_ns = probe_duration_ns(probe) - baseline->first_token_ns;
        word_ns = MAX(beyond_ns / words, NS_PER_US);
    }
    if (baseline->prompt_word_ns == 0) {
        baseline->prompt_word_ns = word_ns;
    }
    return (int32_t)MIN(duration_ns / baseline->prompt_word_ns, INT32_MAX);
}

int32_t baseline_oversize_words(struct check_context *check)
{
    int32_t context = check->run->target->max_context;
    int32_t affordable = baseline_prompt_words(check, OVERSIZE_NS);
    if (context > 0) {
        return context <= MOST_KNOWN_CONTEXT ? context + context / 4 : 0;
    }
    return affordable >= LEAST_OVERSIZE_WORDS ? MIN(affordable, MOST_OVERSIZE_WORDS) : 0;
}
