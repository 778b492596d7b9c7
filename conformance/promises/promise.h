/* What a server promises by accepting a request, read from the body that was sent. A promise is
 * told only where no other member of the request could stand in its way. */
#ifndef WEIR_CONFORMANCE_PROMISES_PROMISE_H
#define WEIR_CONFORMANCE_PROMISES_PROMISE_H

#include "conformance/judges/anomalies.h"

enum keeping {
    KEEPING_UNTOLD, /* it was not made, or this answer cannot show it */
    KEEPING_KEPT,
    KEEPING_BROKEN,
};

struct promise {
    const char *name;
    const char *breach; /* follows "the answer" */
    enum keeping (*judge)(const struct exchange_view *view);
    /* The option that makes it, where a server may ignore that one altogether. It is then at fault
     * only if it honours the option for some requests and not for others. Else NULL. */
    const char *option;
    enum strength strength;
    enum rule_id fixed_rule;
    enum validity binds_up_to; /* a request that a server may refuse can bind it once accepted */
    bool is_apart_from_text;   /* a server that garbles its text can still keep it */
    bool warns_if_invalid;     /* as api/errors does of such a request being served */
};

/* Each ends with a row that has no name. */
extern const struct promise ending_promises[];
extern const struct promise count_promises[];
extern const struct promise structure_promises[];
extern const struct promise logprob_promises[];
extern const struct promise sampling_promises[];
extern const struct promise identity_promises[];

/* Counting through all the tables; NULL past the last. */
const struct promise *promise_at(size_t index);
size_t promise_index(const struct promise *promise);

/* Members that constrain an answer, end it or narrow its sampling, for view_has_any. */
#define GRAMMARS                                                                              \
    " response_format text output_config json_schema guided_json guided_choice guided_regex " \
    "structured_outputs grammar regex "
#define ENDINGS                                                                        \
    " stop stop_sequences stop_regex stop_token_ids ignore_eos min_tokens logit_bias " \
    "allowed_token_ids echo "
#define NARROWING " top_k top_p min_p typical_p mirostat best_of use_beam_search "

/* Whether one of those members is neither null nor false. `names` has a space around each. */
bool view_has_any(const struct exchange_view *view, const char *names);

enum keeping kept_if(bool is_kept);

#endif
