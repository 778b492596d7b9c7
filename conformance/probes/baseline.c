/* The first requests of a run. The faults that checks look for may strike these too, so each is
 * tried a few times, and counts as soon as it brings any content. */
#include "conformance/probes/baseline.h"

#include "conformance/probes/asks.h"
#include "conformance/probes/context.h"
#include "conformance/probes/waiting.h"

/* The first request may have to load the model. */
#define COLD_START_NS (20 * NS_PER_S)
#define RETRY_PAUSE_NS (200 * NS_PER_MS)
#define MEASURING_NS (600 * NS_PER_MS)
#define PROMPT_HEADERS_NS (8 * NS_PER_MS)
#define MEASURABLE_NS (200 * NS_PER_MS)

enum {
    /* A fault that strikes one request in ten then spoils one run in 10,000. */
    TRIES = 4,
    FIRST_TOKENS = 12,
    MAX_MEASURED_TOKENS = 160, /* so that they are ordinary */
    /* Room for the reasoning that a model does in private before a short answer. */
    REASONING_TOKENS = 1024,
    FIRST_PROMPT_WORDS = 32,
    MAX_PROMPT_WORDS = 2048,
    PROMPT_GROWTH = 8,
};

static bool was_answered(const struct record *record)
{
    return !record_hung(record) && (record_is_ok(record) || record->facts->content_chunks > 0);
}

static const struct record *measure(struct check_context *check, struct ask ask)
{
    return probe_run(check, with_purpose(ask, PURPOSE_MEASUREMENT));
}

struct sending {
    struct check_context *check;
    struct ask ask;
    const struct record *answered; /* the latest that was; or NULL */
};

static struct probe_result send_for_profile(void *context, const struct encoded_request *encoded)
{
    struct sending *sending = context;
    struct check_context *check = sending->check;
    for (int tries = 1;; tries++) {
        const struct record *record = probe_run_encoded(check, sending->ask, encoded);
        sending->ask.allowance_ns = 0;
        sending->answered = was_answered(record) ? record : sending->answered;
        if (tries == TRIES || was_answered(record) || record_was_refused(record) ||
            record_hung(record) || check->stopped != NULL) {
            return profile_result_of(record->probe->call, encoded);
        }
        wait_for_time(check, RETRY_PAUSE_NS);
    }
}

/* Returns the answer, or else the last request. Those that failed over a feature which the target
 * turned out to refuse were not ordinary after all. */
static const struct record *negotiate(struct check_context *check, struct ask ask)
{
    struct history *history = &check->attempt.history;
    struct sending sending = {check, with_purpose(ask, PURPOSE_MEASUREMENT)};
    char *prompt = ask_prompt(&ask);
    struct request request = {.stream = ask.stream,
                              .text = prompt,
                              .max_tokens = ask.tokens,
                              .ignore_eos = ask.ignore_eos,
                              .has_temperature = true};
    int32_t before = history->count;
    unsigned refused = check->target->profile.refused;
    profile_negotiate(check->target, &request,
                      &(struct profile_sender){send_for_profile, &sending});
    for (struct record *record = history->first; record != NULL; record = record->next) {
        record->is_ordinary &=
            record->number <= before || check->target->profile.refused == refused;
    }
    free(prompt);
    return sending.answered != NULL ? sending.answered : history->last;
}

static struct ability ability_of(const struct record *record)
{
    return (struct ability){was_answered(record),
                            record_was_refused(record) ? SYMPTOM_OWN : record_symptom(record)};
}

static struct ask roomy_answer(const struct check_context *check)
{
    struct ask roomy = answer_of(check, REASONING_TOKENS, true);
    roomy.ignore_eos = false;
    roomy.allowance_ns = REASONING_TOKENS * check->traits.token_ns;
    return roomy;
}

/* A model may have nothing to say to one prompt, or spend a low cap on reasoning that it does not
 * show. */
static void look_for_text(struct check_context *check)
{
    const struct history *history = &check->attempt.history;
    for (int32_t topic = 1; topic < TOPIC_COUNT && !has_said_something(history); topic++) {
        measure(check, short_answer(check, topic, topic % 2 == 0));
    }
    if (!has_said_something(history)) {
        if (record_was_rejected(probe_run(check, roomy_answer(check)))) {
            check->traits.plain.works = check->traits.streams.works = false;
        }
    }
}

/* The time that an answer took beyond a one-token answer also holds where nothing is streamed. */
static void learn_speed(struct traits *traits, const struct record *record, int32_t least_tokens)
{
    int32_t tokens = record_tokens(record);
    if (!was_answered(record) || tokens < 2) {
        return;
    }
    int64_t span_ns = record->facts->last_content_ns - record->facts->first_content_ns;
    int64_t duration_ns = record_duration_ns(record);
    traits->buffers = !record->ask.stream || record->account.lump ||
                      delivery_is_buffered(record->account.delivery);
    if (!traits->buffers) {
        traits->token_ns = span_ns / (tokens - 1);
    } else if (tokens > least_tokens) {
        traits->token_ns = MAX(duration_ns - traits->first_token_ns, 0) / (tokens - least_tokens);
    }
    traits->prompt_headers |=
        record->ask.stream &&
        record->status->headers_ns - record->status->sent_ns < PROMPT_HEADERS_NS;
}

/* Returns how many tokens the shortest answer has, which is more than one where small caps are
 * refused. */
static int32_t measure_first_token(struct check_context *check)
{
    int64_t least_ns = INT64_MAX;
    int32_t tokens = 1;
    for (int tries = 0; tries < 2; tries++) {
        const struct record *record = measure(check, tiny_answer(false));
        if (was_answered(record)) {
            least_ns = MIN(least_ns, record_duration_ns(record));
            tokens = MAX(record_tokens(record), 1);
        }
    }
    check->traits.first_token_ns = least_ns != INT64_MAX ? least_ns : 0;
    return tokens;
}

static void measure_speed(struct check_context *check, const struct record *first)
{
    struct traits *traits = &check->traits;
    int32_t least_tokens = measure_first_token(check);
    first = first->ask.stream ? first : measure(check, (struct ask){.tokens = FIRST_TOKENS});
    traits->speaks_at_once = first->answer[0] != '\0';
    learn_speed(traits, first, least_tokens);
    struct ask ask = {.stream = traits->streams.works,
                      .tokens =
                          tokens_in(check, MEASURING_NS, 2 * FIRST_TOKENS, MAX_MEASURED_TOKENS)};
    const struct record *natural = measure(check, ask);
    learn_speed(traits, natural, least_tokens);
    if (!record_hung(natural) && target_takes(check->target, FEATURE_IGNORE_EOS)) {
        bool ends_by_itself = natural->facts->finish == FINISH_STOP;
        ask.ignore_eos = true;
        ask.tokens = ends_by_itself ? ask.tokens : 2;
        const struct record *forced = negotiate(check, ask);
        if (ends_by_itself) {
            learn_speed(traits, forced, least_tokens);
        }
    }
    int64_t later_ns = (least_tokens - 1) * traits->token_ns;
    traits->first_token_ns =
        MAX(traits->first_token_ns - later_ns, traits->first_token_ns / least_tokens);
}

void baseline_measure(struct check_context *check)
{
    struct traits *traits = &check->traits;
    const struct dialect *dialect = check->target->dialect;
    struct ask ask = tiny_answer(false);
    ask.allowance_ns = check->target->first_token_timeout_ns == 0 ? COLD_START_NS : 0;
    const struct record *plain = negotiate(check, ask);
    const struct record *latest = plain;
    *traits = (struct traits){.plain = ability_of(plain), .pairs.works = true};
    if (dialect->stream_path != NULL && !record_was_rejected(plain)) {
        latest = negotiate(check, (struct ask){.stream = true, .tokens = FIRST_TOKENS});
        traits->streams = ability_of(latest);
    }
    /* A 429 or 503 does not show that the target lacks that kind of request. */
    traits->plain.works &= !record_was_rejected(latest);
    if (!traits->plain.works && !traits->streams.works) {
        check->attempt.history.liveness.health_status = wait_for_health(check);
    } else if (dialect->generates && check->upstream == NULL) {
        measure_speed(check, traits->streams.works ? latest : plain);
        look_for_text(check);
    } else {
        measure_first_token(check);
    }
}

bool baseline_has_fallen_mute(struct check_context *check)
{
    const struct record *last = check->attempt.history.last;
    bool is_mute = check->traits.speaks_at_once && last != NULL && record_is_empty(last);
    for (int32_t topic = 0; is_mute && topic <= TOPIC_COUNT; topic++) {
        last = measure(check, topic < TOPIC_COUNT ? short_answer(check, topic, true)
                                                  : roomy_answer(check));
        is_mute = record_is_empty(last) && last->facts->usage.reasoning <= 0;
    }
    return is_mute;
}

int32_t baseline_prompt_words(struct check_context *check, int64_t duration_ns)
{
    struct traits *traits = &check->traits;
    int64_t word_ns = MAX(traits->token_ns, 1);
    int64_t beyond_ns = 0;
    for (int32_t words = FIRST_PROMPT_WORDS;
         traits->prompt_word_ns == 0 && words <= MAX_PROMPT_WORDS && beyond_ns < MEASURABLE_NS;
         words *= PROMPT_GROWTH) {
        const struct record *record =
            measure(check, (struct ask){.stream = true, .tokens = 1, .filler_words = words});
        if (!was_answered(record)) {
            break;
        }
        beyond_ns = record_duration_ns(record) - traits->first_token_ns -
                    MAX(record_tokens(record) - 1, 0) * traits->token_ns;
        word_ns = MAX(beyond_ns / words, NS_PER_US);
    }
    if (traits->prompt_word_ns == 0) {
        traits->prompt_word_ns = word_ns;
    }
    return (int32_t)MIN(duration_ns / traits->prompt_word_ns, INT32_MAX);
}
