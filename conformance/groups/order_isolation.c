/* order/: each request gets its own text and no other. */
#include "conformance/load.h"
#include "conformance/tally.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <string.h>

#define ISOLATION_NS (8 * NS_PER_S)
#define ROUND_NS (6 * NS_PER_S)

enum {
    ROUND = 16,
    FORCED_TOPICS = 4,
    BORROWING_TOPICS = 4, /* that must borrow words before it is no accident */
    PURSUIT = 3,
};

static bool watch_foreign(struct check_context *check, const struct probe *probe)
{
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        const char *found = strstr(probe_text(probe), ask_marker(topic));
        if (topic != probe->ask.topic && found != NULL) {
            check_fail(check, probe,
                       "an answer holds '%s', which only another request's prompt has",
                       ask_marker(topic));
            check_quote(check, "text", probe_text(probe), (size_t)(found - probe_text(probe)));
        }
    }
    for (size_t index = 0; probe->own_id_returned && index < check->run->probes.count; index++) {
        const struct probe *other = check->run->probes.items[index];
        if (text_equal(other->facts->id, probe->stray_id)) {
            check_fail(check, probe, "a stream holds an event with the id of #%d", other->number);
        }
    }
    return probe->facts->content_chunks > 0;
}

/* An answer shows nothing unless another was there to mix with it. */
static int32_t count_mixable(const struct batch *batch)
{
    int32_t served = batch_served(batch);
    return served > 1 ? served : 0;
}

static void expect_mixable(struct check_context *check, int32_t mixable)
{
    if (mixable == 0) {
        check_unsure(check, "no two requests that were sent together were both served");
    }
}

/* Each topic is forced to repeat one token, so any other topic's token in it is proof. */
static void forced_answers_stay_apart(struct check_context *check, int32_t topics, int32_t round)
{
    int32_t sent = 0;
    int32_t mixable = 0;
    while (check_repeats(check, sent, AMPLE_REQUESTS + ROUND, ISOLATION_NS)) {
        struct batch batch = batch_begin(check);
        bool stream = sent / round % 4 != 1;
        for (int32_t index = 0; index < round; index++, sent++) {
            batch_add(&batch,
                      reference_ask(reference_for(check, SAMPLING_FORCED, index % topics), stream));
        }
        wait_for_all(check);
        mixable += count_mixable(&batch);
        for (size_t index = 0; index < batch.count; index++) {
            const struct probe *probe = batch_at(&batch, index);
            const struct reference *own = reference_for(check, SAMPLING_FORCED, probe->ask.topic);
            for (int32_t topic = 0; topic < topics; topic++) {
                if (reference_is_heard_in(reference_for(check, SAMPLING_FORCED, topic), own,
                                          probe)) {
                    check_fail(check, probe, "an answer holds the token forced on another request");
                    reference_observe(check, own, probe);
                }
            }
        }
    }
    expect_mixable(check, mixable);
    check_pass(check, "%d answers, each forced to one token, held no other", mixable);
}

struct borrowing {
    struct departure suspects; /* have a word of their partner's */
    int32_t unexplained;       /* words that are in neither answer */
};

static int32_t topics_with_word(struct check_context *check, const char *word)
{
    int32_t count = 0;
    for (int32_t topic = 0; topic < reference_topics(check); topic++) {
        const char *text = reference_for(check, SAMPLING_GREEDY, topic)->text;
        count += text != NULL && strstr(text, word) != NULL;
    }
    return count;
}

static bool has_word_near(const struct text_list *words, const char *word, size_t position)
{
    for (size_t index = position - MIN(position, 1); index < MIN(position + 2, words->count);
         index++) {
        if (text_equal(words->items[index], word)) {
            return true;
        }
    }
    return false;
}

/* Whether `text` has a word of the partner's that is rare, or that stands at the same place there.
 */
static bool has_borrowed_word(struct check_context *check, struct borrowing *borrowing,
                              const char *text, const char *own, const char *partner)
{
    struct text_list words = {0};
    struct text_list own_words = {0};
    struct text_list partner_words = {0};
    text_list_split(&words, text, ' ');
    text_list_split(&own_words, own, ' ');
    text_list_split(&partner_words, partner, ' ');
    bool borrowed = false;
    for (size_t index = 0; index < words.count; index++) {
        const char *word = words.items[index];
        bool is_own = strstr(own, word) != NULL;
        if (has_word_near(&own_words, word, index)) {
            continue;
        }
        if (has_word_near(&partner_words, word, index)) {
            borrowed = true;
        } else if (strstr(partner, word) != NULL) {
            borrowed |= !is_own && topics_with_word(check, word) <= 2;
        } else {
            /* A token need not start a word, and may have been joined to one that belongs. */
            bool may_be_joined =
                strpbrk(word, ".,\n") != NULL || (unsigned char)word[strlen(word) - 1] > '~';
            borrowing->unexplained += !is_own && !may_be_joined;
        }
    }
    text_list_free(&partner_words);
    text_list_free(&own_words);
    text_list_free(&words);
    return borrowed;
}

static void find_borrowed_words(struct check_context *check, struct borrowing *borrowing,
                                const struct probe *probe)
{
    struct reference *own = reference_for(check, SAMPLING_GREEDY, probe->ask.topic);
    const struct reference *partner = reference_for(check, SAMPLING_GREEDY, probe->ask.topic ^ 1);
    enum difference_kind kind = reference_compare(own, probe).kind;
    if (kind == DIFFERENCE_NONE || kind == DIFFERENCE_GAP || kind == DIFFERENCE_SWAP ||
        partner->text == NULL || !reference_confirm(check, own)) {
        return;
    }
    bool suspect = has_borrowed_word(check, borrowing, probe_text(probe), own->text, partner->text);
    if (suspect && borrowing->suspects.count++ == 0) {
        borrowing->suspects.probe = probe;
        borrowing->suspects.reference = own;
    }
    borrowing->suspects.topics |= suspect ? 1U << probe->ask.topic : 0;
}

/* Two topics run at a time. A model that changes its mind brings words from anywhere; cross-talk
 * brings only those of the other topic. */
static void paired_answers_stay_apart(struct check_context *check, int32_t round)
{
    struct borrowing borrowing = {0};
    int32_t pairs = reference_topics(check) / 2;
    int32_t sent = 0;
    int32_t mixable = 0;
    for (int32_t topic = 0; topic < 2 * pairs; topic++) {
        reference_for(check, SAMPLING_GREEDY, topic);
    }
    bool explained = true;
    for (int32_t effort = 1;
         departure_topics(&borrowing.suspects) < BORROWING_TOPICS &&
         check_repeats(check, sent, effort * AMPLE_REQUESTS, effort * ISOLATION_NS);) {
        struct batch batch = batch_begin(check);
        int32_t first = 2 * (sent / round % pairs);
        for (int32_t index = 0; index < round; index++, sent++) {
            batch_add(&batch, reference_ask(
                                  reference_for(check, SAMPLING_GREEDY, first + index % 2), true));
        }
        wait_for_all(check);
        mixable += count_mixable(&batch);
        for (size_t index = 0; index < batch.count; index++) {
            find_borrowed_words(check, &borrowing, batch_at(&batch, index));
        }
        explained = 4 * borrowing.unexplained <= borrowing.suspects.count / 2;
        effort = borrowing.suspects.count > 0 && explained ? PURSUIT : 1;
    }
    if (explained && departure_topics(&borrowing.suspects) >= BORROWING_TOPICS) {
        check_fail(check, borrowing.suspects.probe,
                   "%d of %d streams hold words from the answer that ran beside them",
                   borrowing.suspects.count, sent);
        reference_observe(check, borrowing.suspects.reference, borrowing.suspects.probe);
    }
    expect_mixable(check, mixable);
    check_pass(check, "%d streams held no word, marker or id of another", mixable);
}

static void requests_stay_apart(struct check_context *check)
{
    int32_t round = load_affordable(check, short_answer(check, 0, true), ROUND_NS, ROUND);
    int32_t topics = MIN(reference_topics(check), FORCED_TOPICS);
    if (references_can_force(check, topics)) {
        forced_answers_stay_apart(check, topics, round);
    } else {
        paired_answers_stay_apart(check, round);
    }
}

const struct check isolation_checks[] = {
    {.id = "order/isolation",
     .expected = "no request gets another's text",
     .usually = "tokens are routed by position in the batch, or requests share a streamer or an id",
     .fails_on = "cross-talk",
     .needs = NEEDS_TEXT | NEEDS_PLAIN | NEEDS_CONCURRENCY,
     .perform = requests_stay_apart,
     .watch = watch_foreign},
    {0},
};
