/* What an answer should be: the same request, asked alone and not streamed. References are made
 * when first needed, and kept for the run. */
#ifndef WEIR_CONFORMANCE_REFERENCE_H
#define WEIR_CONFORMANCE_REFERENCE_H

#include "conformance/difference.h"
#include "conformance/verdict.h"

enum sampling {
    SAMPLING_GREEDY,
    SAMPLING_SEEDED,
    SAMPLING_FORCED, /* logit_bias makes each topic repeat a token of its own, on any model */
    SAMPLING_COUNT,
};

struct reference {
    struct ask ask;
    char members[64];
    char *text;       /* as from answer_text; NULL when the request failed, or it is empty */
    char *other_text; /* what it was when asked again, as after a cache hit; or NULL */
    int32_t asked;
    bool steady; /* as far as is known, it gets the same answer each time */
    bool varies; /* it was seen not to */
    bool was_refused;
    bool was_turned_away; /* by a 429 or 503, or spoilt by a pause, so it is worth asking again */
    struct probe_story failure; /* of the latest asking that gave no text */
};

/* How many topics the target is fast enough for; at least 4. */
int32_t reference_topics(const struct check_context *check);

/* No other probe may be open. */
struct reference *reference_for(struct check_context *check, enum sampling sampling, int32_t topic);

/* One for any request, whose strings must outlive it. The caller frees it with reference_free. */
struct reference reference_make(struct check_context *check, struct ask ask);
void reference_free(struct reference *reference);

/* Asks twice more, unless it has already, and returns whether the answer is steady. */
bool reference_confirm(struct check_context *check, struct reference *reference);

/* The reference's request, to be sent again. */
struct ask reference_ask(const struct reference *reference, bool stream);

/* None, unless both have an answer. */
struct difference reference_compare(const struct reference *reference, const struct probe *probe);

/* Adds both texts, where they part, to the latest report. */
void reference_observe(struct check_context *check, const struct reference *reference,
                       const struct probe *probe);

/* Whether logit_bias gives the first `topics` topics answers that cannot be taken for each other.
 */
bool references_can_force(struct check_context *check, int32_t topics);

/* Whether a forced answer holds the token of `other`. */
bool reference_is_heard_in(const struct reference *other, const struct reference *own,
                           const struct probe *probe);

/* Reasoning and text, less what may rightly differ between modes: white space at the ends, an echo
 * of the prompt, and a last character that the cap cut short. The caller frees it. */
char *answer_text(const struct probe *probe);

/* So that those which were turned away are made afresh. No pointer to one may be held. */
void references_forget_unanswered(struct references *references);

void references_destroy(struct references *references);

#endif
