/* What has been measured of the target. Requests and deadlines are sized from it, and judges read
 * it. Only probes/ writes it: each part once, when it is first needed, and by the same requests
 * whichever check needs it. */
#ifndef WEIR_CONFORMANCE_JUDGES_TRAITS_H
#define WEIR_CONFORMANCE_JUDGES_TRAITS_H

#include "conformance/judges/agreement.h"
#include "conformance/judges/symptom.h"
#include "lib/base/error.h"

#include <stdint.h>

/* How many streams the target advances at once. */
struct concurrency {
    int32_t streams;   /* 0 until it is measured */
    bool is_limit;     /* more were offered, and had to wait or were refused */
    bool had_failures; /* so `streams` may count some that only followed each other */
    double gain;       /* in throughput, over one stream at a time */
    int64_t fill_ns;   /* from sending that many until all were advancing; 0 if none was */
    int32_t doublings; /* of the length that streams need, to overlap here */
    struct error full; /* how it refused those beyond its limit; or empty */
};

/* An answer that was left to run, to time dropped ones against. */
struct long_answer {
    bool measured;
    int32_t tokens;
    int64_t duration_ns; /* 0 if it failed */
    bool gauges_follow;  /* they rose with it and fell after it */
    int64_t gauge_lag_ns;
};

/* From the most telling request to the one that every server takes. */
enum scoring_form {
    FORM_UNKNOWN,
    FORM_WITH_IDS,
    FORM_WITH_LOGPROBS,
    FORM_PLAIN,
};

/* With --reference. */
struct answer_traits {
    enum scoring_form form;
    struct agreement alone; /* for lone, short prompts */
    int64_t prompt_excess;  /* of its count of those, over the reference's */
};

/* A kind of request that the target may be unable to serve. */
struct ability {
    bool works;
    enum symptom symptom; /* of one that does not */
};

struct traits {
    struct ability streams;
    struct ability plain;
    struct ability pairs; /* two requests at once; taken to work until they are tried */
    int64_t first_token_ns;
    int64_t token_ns;
    bool buffers;        /* a stream may be silent until its end */
    bool speaks_at_once; /* a short answer has text, so no hidden reasoning uses it up */
    bool prompt_headers; /* those of a stream come at once, and so show that it was accepted */

    int64_t prompt_word_ns; /* 0 until it is measured */
    int32_t refused_cap;    /* the lowest cap that it would not take; or 0 */
    bool lacks_gauges;
    struct concurrency concurrency;
    struct long_answer long_answer;
    struct answer_traits answers;
};

#endif
