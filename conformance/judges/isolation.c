/* order/isolation: each request gets its own text and no other. */
#include "conformance/judges/comparison.h"
#include "conformance/judges/judges.h"

#include <string.h>

enum {
    /* Two prompts may share a word by accident; this many borrowing from their partners do not. */
    BORROWING_TOPICS = 4,
    /* A word that more answers have is common, and shows nothing. */
    MAX_TOPICS_WITH_RARE_WORD = 2,
    /* A model that changes its mind brings new words far more often than its partner's. Cross-talk
     * brings none, but for the odd one that two tokens make when they are joined. */
    SUSPECTS_PER_NEW_WORD = 8,
};

/* Each topic is forced to repeat one token, so any other topic's token in it is proof. */
static void judge_forced(struct judgement *judgement, const struct record *record)
{
    if (record_difference(record).kind == DIFFERENCE_NONE && record_is_ok(record)) {
        return;
    }
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        if (holds_token_of(record, topic)) {
            verdict_fail(judgement, record, "an answer holds the token forced on another request");
            observe_difference(judgement, record);
        }
    }
}

struct borrowing {
    struct mismatches suspects; /* have a word of their partner's */
    int32_t new_words;          /* that are in neither answer */
};

static const char *answer_on(const struct record *record, int32_t topic)
{
    struct ask question = record->ask;
    question.topic = topic;
    return reference_of(record->history, question).text;
}

static bool is_rare(const struct record *record, const char *word)
{
    int32_t count = 0;
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        const char *text = answer_on(record, topic);
        count += text != NULL && strstr(text, word) != NULL;
    }
    return count <= MAX_TOPICS_WITH_RARE_WORD;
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

/* Whether it has a word of the partner's that is rare, or that stands at the same place there. */
static bool has_borrowed_word(struct borrowing *borrowing, const struct record *record,
                              const char *own, const char *partner)
{
    struct text_list words = {0};
    struct text_list own_words = {0};
    struct text_list partner_words = {0};
    text_list_split(&words, record_text(record), ' ');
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
            borrowed |= !is_own && is_rare(record, word);
        } else {
            /* A token need not start a word, and may have been joined to one that belongs. */
            bool may_be_joined =
                strpbrk(word, ".,\n") != NULL || (unsigned char)word[strlen(word) - 1] > '~';
            borrowing->new_words += !is_own && !may_be_joined;
        }
    }
    text_list_free(&partner_words);
    text_list_free(&own_words);
    text_list_free(&words);
    return borrowed;
}

/* Two topics run at a time: an even one, and the next. */
static void find_borrowed_words(struct borrowing *borrowing, const struct record *record)
{
    struct reference own = reference_of(record->history, record->ask);
    enum difference_kind kind = reference_compare(&own, record).kind;
    if (kind == DIFFERENCE_NONE || kind == DIFFERENCE_GAP || kind == DIFFERENCE_SWAP ||
        !own.confirmed) {
        return;
    }
    const char *partner = answer_on(record, record->ask.topic ^ 1);
    if (partner != NULL && has_borrowed_word(borrowing, record, own.text, partner)) {
        mismatches_add(&borrowing->suspects, record);
    }
}

void judge_isolation(const struct history *history, struct judgement *judgement)
{
    struct borrowing borrowing = {0};
    int32_t mixable = 0; /* an answer shows nothing unless another was there to mix with it */
    bool is_forced = false;
    FOR_EACH_BATCH (first, history) {
        if (first->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        is_forced = first->ask.sampling == SAMPLING_FORCED;
        int32_t answered = 0;
        FOR_EACH_IN_BATCH (record, first) {
            answered += record->facts->content_chunks > 0;
            if (is_forced) {
                judge_forced(judgement, record);
            } else {
                find_borrowed_words(&borrowing, record);
            }
        }
        mixable += answered > 1 ? batch_served(first) : 0;
    }
    const struct mismatches *suspects = &borrowing.suspects;
    judgement->suspects =
        suspects->count > 0 && SUSPECTS_PER_NEW_WORD * borrowing.new_words <= suspects->count;
    if (judgement->suspects && mismatched_topics(suspects) >= BORROWING_TOPICS) {
        verdict_fail(judgement, suspects->first,
                     "%d of %d streams hold words from the answer that ran beside them",
                     suspects->count, history_sent(history, PURPOSE_SUBJECT));
        observe_difference(judgement, suspects->first);
    }
    if (mixable == 0) {
        verdict_inconclusive(judgement, "no two requests that were sent together were both served");
    }
    verdict_pass(judgement,
                 is_forced ? "%d answers, each forced to one token, held no other"
                           : "%d streams held no word, marker or id of another",
                 mixable);
}
