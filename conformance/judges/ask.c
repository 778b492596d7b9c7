#include "conformance/judges/ask.h"

enum {
    /* The longest answer of stream/incremental. Longer ones are there to press on the server. */
    MAX_ORDINARY_TOKENS = 160
};

/* No check relies on a prompt being obeyed: they only invite a long answer, and differ enough for
 * their answers to be told apart. */
static const struct {
    const char *marker;
    const char *rest;
} topics[TOPIC_COUNT] = {
    {"Vorquil", "sails the sea. Tell the long story."},
    {"Zandrip", "🌊🦀 请用中文写故事 🎉"},
    {"Kelmuth", "bakes bread. List every step."},
    {"Bryxol", "asks how engines work. Explain."},
    {"Thunvek", "needs a long poem on winter."},
    {"Jaspriq", "wants Python code that sorts."},
    {"Moldwyx", "studies Rome. Give its history."},
    {"Fegzarn", "plans a garden. Advise at length."},
};

const char *topic_marker(int32_t topic)
{
    return topics[topic].marker;
}

char *ask_prompt(const struct ask *ask)
{
    if (ask->prompt != NULL) {
        return text_copy(ask->prompt);
    }
    return text_format("%s %s", topics[ask->topic].marker, topics[ask->topic].rest);
}

bool ask_is_ordinary(const struct ask *ask)
{
    bool has_own_prompt = ask->prompt != NULL || ask->prompts != NULL || ask->filler_words > 0;
    bool has_option = ask->choices > 1 || ask->sampling != SAMPLING_GREEDY || ask->stop != NULL ||
                      ask->tools != TOOLS_NONE || ask->extra != EXTRA_NONE;
    bool is_odd_client =
        ask->shares_connection || ask->small_window || ask->drop.moment != DROP_NEVER;
    return ask->purpose != PURPOSE_STEP && ask->flaw == FLAW_NONE && ask->dialect == NULL &&
           ask->tokens > 0 && ask->tokens <= MAX_ORDINARY_TOKENS && !has_own_prompt &&
           !has_option && !is_odd_client;
}

bool ask_is_same_question(const struct ask *left, const struct ask *right)
{
    return left->topic == right->topic && left->tokens == right->tokens &&
           left->sampling == right->sampling && left->first_forced == right->first_forced &&
           left->extra == right->extra && left->ignore_eos == right->ignore_eos &&
           text_equal(left->prompt, right->prompt);
}

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_COUNT] = {"while queued", "in prefill", "in decode",
                                                   "at the end"};
    return names[phase];
}
