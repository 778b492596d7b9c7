#include "lib/client/reply/tokens.h"

#include "lib/base/clock.h"
#include "lib/client/reply/validator.h"

#include <inttypes.h>
#include <math.h>

/* Events closer than this came in one read, or in the reads of one write. */
#define BURST_GAP_NS (200 * NS_PER_US)
/* Tokens that are made faster than this may share a read with no buffer to blame. */
#define SEPARABLE_TOKEN_NS NS_PER_MS

enum {
    /* What a choice may spend without text: an end token, and the marks around its reasoning. */
    TEXTLESS_TOKENS_PER_CHOICE = 4,
    /* A template's marks around one call, which hosted APIs count at 15 to 25 tokens. */
    TEXTLESS_TOKENS_PER_TOOL_CALL = 32,
    /* Speculative decoding may end a step past the cap. */
    CAP_SLACK_TOKENS = 16,
    /* Some servers do not count reasoning against the cap, but none allows more than this. */
    MAX_REASONING_TOKENS = 256 * 1024,
    /* A gateway may send a character at a time, but tokens do not average this many. */
    MAX_EVENTS_PER_TOKEN = 16,
    /* What a server may add to a request's bytes: a prompt of its own, and linked pictures. */
    MAX_ADDED_PROMPT_TOKENS = 32 * 1024,
    USUAL_BYTES_PER_TOKEN = 4, /* of English, in the common vocabularies */
    /* Only digits and rare characters average fewer. */
    FEWEST_USUAL_BYTES_PER_TOKEN = 2,
    /* Text that is tokenized again splits otherwise here and there, but not at one token in five.
     */
    RETOKENIZED_SLACK_ONE_IN = 4,
    /* Speculative decoding writes up to eight events in a step. */
    MAX_EVENTS_PER_STEP = 8,
    /* Servers that send less often to save work put up to about 20 tokens in an event. */
    MAX_TOKENS_PER_FLOWING_EVENT = 24,
    /* A reader that is now and then late joins a few events, but not this many throughout. */
    BUNCHED_EVENTS_PER_BURST = 4,
    /* Hosted APIs put about a dozen tokens in an event, so a long answer has at least two. */
    LONG_ANSWER_TOKENS = 16,
    /* Tokens that are too fast to tell apart, after this many times as long a wait, were held. */
    LUMP_WAIT_FACTOR = 10,
};

const char *token_source_name(enum token_source source)
{
    static const char *const names[] = {
        [TOKENS_FROM_USAGE] = "usage",
        [TOKENS_FROM_TOKENIZER] = "tokenizer",
        [TOKENS_FROM_EVENTS] = "events",
    };
    return names[source];
}

static void count(struct content_count *content, bool is_new, int64_t bytes)
{
    content->events += is_new;
    content->bytes += bytes;
}

void tokens_observe(struct token_evidence *evidence, struct choice_pace *choice,
                    struct reply_event *event, int64_t bytes)
{
    bool is_new = choice->last_chunk != event->chunk + 1;
    if (choice->last_chunk == 0) {
        evidence->choices++;
        evidence->bursts++;
    } else if (is_new) {
        event->has_gap = true;
        event->gap_ns = event->time_ns - choice->last_ns;
        if (event->gap_ns > BURST_GAP_NS) {
            evidence->bursts++;
            evidence->last_burst_bytes = 0;
            choice->past_opening = true;
        }
        evidence->paced_ns += choice->past_opening ? event->gap_ns : 0;
    }
    choice->last_chunk = event->chunk + 1;
    choice->last_ns = event->time_ns;
    evidence->last_burst_bytes += bytes;
    count(&evidence->all, is_new, bytes);
    if (event->kind == EVENT_REASONING) {
        count(&evidence->reasoning, is_new, bytes);
    }
    if (!choice->past_opening) {
        count(&evidence->opening, is_new, bytes);
        evidence->opening_usage = 0;
    }
}

/* A usage, whichever way its server counts. */
struct reading {
    int64_t input;
    int64_t answer;
    int64_t reasoning;
    bool adds_up;
};

/* Reasoning may be inside the completion tokens (OpenAI), beside them (xAI), or only in the total
 * (Gemini), where it does count against the cap. Cached tokens are beside the prompt's count if the
 * total shows that, or if they are more. */
static struct reading read_usage(const struct usage *usage, int64_t allowed)
{
    int64_t output = MAX(usage->output, 0);
    int64_t reasoning = MAX(usage->reasoning, 0);
    bool has_sum = usage->input >= 0 && usage->output >= 0 && usage->total >= 0;
    int64_t rest = has_sum ? usage->total - usage->input - output : 0;
    struct reading reading = {usage->input, output, reasoning, true};
    bool sums_cached = rest > 0 && rest == usage->cached && rest != reasoning;
    if (usage->input >= 0 && (sums_cached || usage->cached > usage->input)) {
        reading.input += usage->cached;
    }
    if (rest > 0 && rest == reasoning) {
        return reading;
    }
    if (rest > 0 && !sums_cached && reasoning == 0 &&
        (allowed == 0 || rest <= allowed + CAP_SLACK_TOKENS)) {
        reading.reasoning = rest;
        return reading;
    }
    reading.adds_up = rest == 0 || sums_cached;
    reading.answer -= reasoning <= output ? reasoning : 0;
    return reading;
}

static int64_t choices_of(const struct reply_expectation *expectation,
                          const struct token_evidence *evidence)
{
    return MAX(MAX(expectation->choices, evidence->choices), 1);
}

/* A token that has text has at least a byte of it. */
static int64_t max_tokens_in(int64_t bytes, const struct token_evidence *evidence, int64_t choices)
{
    return bytes + choices * TEXTLESS_TOKENS_PER_CHOICE +
           evidence->tool_calls * TEXTLESS_TOKENS_PER_TOOL_CALL;
}

/* An answer that really runs past its cap is another fault, so the text must deny the count too. */
static bool is_overstated(const struct validator *validator, int64_t answer, int64_t choices)
{
    const struct token_evidence *evidence = &validator->facts.tokens;
    int64_t allowed = validator->expectation.max_tokens * choices;
    bool kept_to_cap = validator->expectation.stream && evidence->all.events <= allowed &&
                       evidence->reasoning.events == 0 && evidence->all.events > choices;
    return allowed > 0 && answer > allowed + choices * CAP_SLACK_TOKENS &&
           (kept_to_cap || answer > max_tokens_in(evidence->all.bytes, evidence, choices));
}

void tokens_judge_usage(struct validator *validator)
{
    const struct reply_facts *facts = &validator->facts;
    const struct usage *usage = &facts->usage;
    int64_t choices = choices_of(&validator->expectation, &facts->tokens);
    int64_t allowed = validator->expectation.max_tokens * choices;
    struct reading reading = read_usage(usage, allowed);
    int64_t answer_events = facts->tokens.all.events - facts->tokens.reasoning.events;
    int64_t request_bytes = validator->expectation.request_bytes;
    if (!reading.adds_up) {
        validator_breach(validator, FINDING_WRONG_USAGE_SUM,
                         "usage gives %" PRId64 " prompt and %" PRId64
                         " completion tokens, but a total of %" PRId64,
                         usage->input, usage->output, usage->total);
    } else if (is_overstated(validator, reading.answer, choices)) {
        validator_breach(validator, FINDING_WRONG_USAGE_SUM,
                         "usage gives %" PRId64 " completion tokens, for a cap of %" PRId64
                         " and %" PRId64 " bytes of text",
                         usage->output, allowed, facts->tokens.all.bytes);
    } else if (request_bytes > 0 &&
               usage->cached > MAX(usage->input, request_bytes + MAX_ADDED_PROMPT_TOKENS)) {
        validator_breach(validator, FINDING_WRONG_USAGE_SUM,
                         "usage gives %" PRId64 " cached tokens, for a prompt of %" PRId64
                         " tokens in %" PRId64 " bytes",
                         usage->cached, usage->input, request_bytes);
    } else if (reading.reasoning > MAX(allowed, MAX_REASONING_TOKENS * choices)) {
        validator_breach(validator, FINDING_WRONG_USAGE_SUM,
                         "usage gives %" PRId64 " reasoning tokens, more than any model may spend",
                         reading.reasoning);
    } else if (facts->finished && usage->output > 0 &&
               answer_events > (usage->output + 1) * MAX_EVENTS_PER_TOKEN) {
        validator_breach(validator, FINDING_WRONG_USAGE_SUM,
                         "usage gives %" PRId64 " completion tokens, for %" PRId64
                         " chunks of text",
                         usage->output, answer_events);
    }
}

/* Fills in the counts, and returns how many tokens were streamed; -1 if that cannot be told. */
static int64_t count_by_usage(const struct reply_expectation *expectation,
                              const struct reply_facts *facts, struct reading reading,
                              int64_t counted, struct token_account *account)
{
    const struct token_evidence *evidence = &facts->tokens;
    int64_t textless = max_tokens_in(0, evidence, choices_of(expectation, evidence));
    int64_t events = evidence->all.events;
    int64_t streamed = reading.answer + (evidence->reasoning.events > 0 ? reading.reasoning : 0);
    int64_t most =
        textless + (counted >= 0 ? MAX(counted + counted / RETOKENIZED_SLACK_ONE_IN, events)
                                 : evidence->all.bytes);
    account->input = reading.input;
    account->cached = MAX(facts->usage.cached, 0);
    account->output =
        reading.reasoning + (events > 0 || reading.answer <= most ? reading.answer : 0);
    account->unconfirmed = events > 0 && reading.answer > most;
    account->needs_count = events > 0 && streamed > events + textless;
    if (counted >= 0 && streamed > most) {
        return counted;
    }
    if (account->unconfirmed) {
        return evidence->all.bytes <= events * 2 * USUAL_BYTES_PER_TOKEN ? events : -1;
    }
    if (counted < 0 && evidence->reasoning.events > 0 &&
        reading.reasoning > evidence->reasoning.bytes + textless) {
        /* Only a summary of it came. */
        streamed = reading.answer + MAX(evidence->reasoning.events,
                                        evidence->reasoning.bytes / USUAL_BYTES_PER_TOKEN);
    }
    if (counted < 0 &&
        streamed > textless + MAX(events, evidence->all.bytes / FEWEST_USUAL_BYTES_PER_TOKEN)) {
        return -1; /* short tokens, or some that were never streamed */
    }
    /* Some servers count the end token, which has no event. */
    return MAX(streamed - evidence->stops, MIN(streamed, events));
}

/* The tokens that came after the opening bursts. Without a running count the bursts get their share
 * by bytes, but every event keeps at least one token, so that a token an event is exact. */
static int64_t count_paced(const struct reply_facts *facts, int64_t streamed)
{
    const struct token_evidence *evidence = &facts->tokens;
    int64_t later_events = evidence->all.events - evidence->opening.events;
    int64_t by_usage = facts->usage.output - evidence->opening_usage;
    if (evidence->opening_usage > 0 && by_usage >= later_events && by_usage < streamed) {
        return by_usage;
    }
    double share = (double)evidence->opening.bytes / (double)evidence->all.bytes;
    int64_t paced = streamed - llround((double)streamed * share);
    if (streamed >= evidence->all.events) {
        paced = MAX(MIN(paced, streamed - evidence->opening.events), later_events);
    }
    return MIN(paced, streamed - evidence->choices);
}

/* A buffer's first block also holds the events that open a stream, and its last holds what is left,
 * so the bursts between them show its size best. A reader's one stall moves a mean little. */
static bool bursts_exceed(const struct token_evidence *evidence, int64_t count, int64_t most)
{
    int64_t inner_bursts = evidence->bursts - 2;
    int64_t inner_bytes =
        evidence->all.bytes - evidence->opening.bytes - evidence->last_burst_bytes;
    double inner_count = (double)count * (double)inner_bytes / (double)evidence->all.bytes;
    /* One burst between two others may be a stall. */
    return count > evidence->bursts * most || (evidence->choices == 1 && inner_bursts > 1 &&
                                               inner_count >= (double)(inner_bursts * (most + 1)));
}

static void judge_pace(const struct reply_expectation *expectation, const struct reply_facts *facts,
                       int64_t sent_ns, int64_t streamed, struct token_account *account)
{
    const struct token_evidence *evidence = &facts->tokens;
    int64_t tokens = streamed >= 0 ? streamed : evidence->all.events;
    int64_t paced = count_paced(facts, tokens);
    int64_t waited_ns = (facts->first_content_ns - sent_ns) * evidence->choices;
    int64_t held_ns = MAX(waited_ns - expectation->lone_wait_ns * evidence->choices, 0);
    bool are_tokens = streamed >= 0 && account->source != TOKENS_FROM_EVENTS;
    int64_t length = are_tokens ? tokens : MAX(tokens, evidence->all.bytes / USUAL_BYTES_PER_TOKEN);
    account->brief = length < LONG_ANSWER_TOKENS * evidence->choices;
    account->spaced = evidence->all.events < evidence->bursts * BUNCHED_EVENTS_PER_BURST &&
                      evidence->paced_ns > 0;
    /* Events in reads of their own are a fast model's, unless a wait that one token does not need
     * came before them. */
    account->lump = evidence->paced_ns == 0 || (evidence->paced_ns < paced * SEPARABLE_TOKEN_NS &&
                                                evidence->paced_ns * LUMP_WAIT_FACTOR <
                                                    (account->spaced ? held_ns : waited_ns));
    if (account->brief || held_ns + evidence->paced_ns < length * SEPARABLE_TOKEN_NS) {
        account->delivery = DELIVERY_UNTOLD;
    } else if (account->lump) {
        account->delivery = DELIVERY_IN_ONE_LUMP;
    } else if (bursts_exceed(evidence, MIN(evidence->all.events, length), MAX_EVENTS_PER_STEP) ||
               bursts_exceed(evidence, length, MAX_TOKENS_PER_FLOWING_EVENT)) {
        account->delivery = DELIVERY_IN_BURSTS;
    } else {
        account->delivery = DELIVERY_FLOWED;
    }
    if (streamed >= 0 && paced > 0 && !account->lump) {
        account->paced_ns = evidence->paced_ns;
        account->paced_tokens = paced;
    }
}

/* A model may end its turn at once, and a filter, a stop string or declared reasoning may leave an
 * answer without text. A reply that says that it spent tokens in any other way owes their text. */
static bool lacks_text(const struct reply_expectation *expectation, const struct reply_facts *facts,
                       struct reading reading)
{
    const struct token_evidence *evidence = &facts->tokens;
    int64_t choices = choices_of(expectation, evidence);
    bool may_have_stopped = facts->finish == FINISH_STOP && expectation->demands.has_stop_strings;
    if (facts->finish == FINISH_FILTERED || facts->ended_at_stop_string || may_have_stopped ||
        (expectation->max_tokens > 0 && expectation->max_tokens <= TEXTLESS_TOKENS_PER_CHOICE)) {
        return false;
    }
    bool promised_more =
        reading.answer > choices * TEXTLESS_TOKENS_PER_CHOICE || facts->finish == FINISH_TOOL_CALLS;
    bool one_reached_cap_unseen =
        evidence->choices + evidence->stops < choices && reading.reasoning == 0;
    return (evidence->choices == 0 && promised_more) || one_reached_cap_unseen;
}

static enum doubt find_doubt(const struct reply_expectation *expectation,
                             const struct reply_facts *facts, struct reading reading)
{
    if (facts->may_fall_short) {
        return DOUBT_WORK_UNDONE;
    }
    if (facts->finish == FINISH_NONE) {
        return DOUBT_NONE;
    }
    if (lacks_text(expectation, facts, reading)) {
        return DOUBT_NO_TEXT;
    }
    int64_t due = (expectation->max_tokens - TEXTLESS_TOKENS_PER_CHOICE) *
                  choices_of(expectation, &facts->tokens);
    int64_t spent = MAX(reading.answer + reading.reasoning, facts->tokens.all.events);
    return facts->tokens.stops == 0 && facts->usage.output > 0 && spent < due ? DOUBT_SHORT_OF_CAP
                                                                              : DOUBT_NONE;
}

/* By events where each holds about a token, which is then exact; else by bytes. */
static int64_t count_reasoning(const struct token_evidence *evidence, int64_t output)
{
    if (output <= evidence->all.events + evidence->choices * TEXTLESS_TOKENS_PER_CHOICE) {
        return MIN(evidence->reasoning.events, output);
    }
    return llround((double)output * (double)evidence->reasoning.bytes /
                   (double)evidence->all.bytes);
}

struct token_account tokens_account(const struct reply_expectation *expectation,
                                    const struct reply_facts *facts, int64_t sent_ns,
                                    int64_t counted)
{
    const struct usage *usage = &facts->usage;
    const struct token_evidence *evidence = &facts->tokens;
    struct reading reading =
        read_usage(usage, expectation->max_tokens * choices_of(expectation, evidence));
    struct token_account account = {TOKENS_FROM_USAGE, .input = -1,
                                    .doubt = find_doubt(expectation, facts, reading)};
    int64_t streamed = counted;
    /* Some servers that do not count their answers give 0 for them. */
    if (facts->has_usage && (usage->output > 0 || evidence->all.events == 0)) {
        streamed = count_by_usage(expectation, facts, reading, counted, &account);
    } else if (counted >= 0) {
        account.source = TOKENS_FROM_TOKENIZER;
        account.output = counted;
    } else {
        account.source = TOKENS_FROM_EVENTS;
        account.needs_count = true;
        account.output = streamed = evidence->all.events;
    }
    account.reasoning = MIN(reading.reasoning, account.output);
    if (account.reasoning == 0 && evidence->reasoning.bytes > 0) {
        account.reasoning = count_reasoning(evidence, account.output);
    }
    account.empty =
        facts->content_chunks == 0 &&
        (expectation->max_tokens == 0 || expectation->max_tokens > TEXTLESS_TOKENS_PER_CHOICE);
    account.brief = evidence->all.events == 0 && !account.empty;
    if (expectation->stream && evidence->all.events > 0) {
        judge_pace(expectation, facts, sent_ns, streamed, &account);
    }
    return account;
}
