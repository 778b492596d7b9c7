/* What the checks of one run share. All of it belongs to the thread that called checks_run. */
#ifndef WEIR_CONFORMANCE_RUN_H
#define WEIR_CONFORMANCE_RUN_H

#include "conformance/runner.h"
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "lib/client/transport/client.h"

enum {
    /* Enough requests to miss a fault that strikes one in ten about once in 5,000 runs. */
    AMPLE_REQUESTS = 80,
    TOPIC_COUNT = 8,
};

/* How fast the target is and what it takes. Stimuli and deadlines are sized from this. */
struct baseline {
    int64_t first_token_ns;
    int64_t token_ns;
    int64_t prompt_word_ns; /* 0 until baseline_prompt_words has measured it */

    int32_t refused_cap; /* the lowest cap that the target would not take; or 0 */

    bool buffers;        /* a stream may be silent until its end */
    bool prompt_headers; /* those of a stream come at once, and so show that it was accepted */
    bool takes_ignore_eos;
    size_t concessions; /* how many of the usual members of a request the target refuses */
};

/* How many streams the target advances at once. */
struct width {
    int32_t streams; /* 0 until it is measured */
    bool is_limit;   /* more were offered, and had to wait or were refused */
    double gain;     /* in throughput, over one stream at a time */
    int64_t fill_ns; /* from sending that many until all were advancing; 0 if none was */
};

/* An answer that is left to run, as the yardstick for answers that are dropped. */
struct control {
    bool measured;
    int32_t tokens;
    int64_t duration_ns;
    bool gauges_follow; /* they rose with it and fell after it */
    int64_t gauge_lag_ns;
};

/* How a check's requests fared with 429 and 503. */
struct refusals {
    int32_t sent;
    int32_t refused;
    int32_t while_idle; /* no request of ours was being served; retried ones count here too */
    int32_t retried;
    struct error first;
};

struct references;

struct run {
    const struct target *target;
    const struct check_settings *settings;
    struct upstream *upstream;
    struct result *result;
    struct event_base *loop;
    struct client *client;
    struct event *tick;
    struct random random;

    ARRAY_OF(struct check_context) checks; /* the whole catalogue, chosen or not */
    struct check_context *current;
    size_t chosen_count;
    size_t begun_count;
    unsigned has;  /* of enum need */
    char *stopped; /* why no more is sent; or NULL */

    ARRAY_OF(struct probe *) probes; /* not yet retired */
    int64_t last_tick_ns;
    int64_t quiet_since_ns;   /* the last start or end of a request */
    int64_t stalled_ns;       /* in all, for which the harness itself was not running */
    int64_t dropped_until_ns; /* when dropped requests would end, if the target went on with them */

    struct baseline baseline;
    struct width width;
    int32_t overlap_doublings; /* of the length that streams need, to overlap here */
    struct control control;
    struct references *references;
    bool lacks_gauges;
    int32_t sampled[2]; /* ordinary answers of some length that were watched: plain, streamed */
    bool surveyed[2];   /* likewise: as many have been asked for as time allows */
    bool exceeds_caps;
    bool breaks_alone;   /* a stream broke off with no other request open */
    bool breaks_unaided; /* answers went wrong with no client walking away */
    int32_t stale_answers;
};

struct check_context {
    const struct check *rule;
    struct run *run;
    bool chosen;
    bool completed;
    int64_t started_ns;
    int64_t duration_ns;
    int64_t measuring_ns; /* spent on the width, which does not count against its budget */
    int32_t probes_started;
    bool saw_hang;
    bool was_paused; /* Weir itself was, so this attempt at the check proves nothing more */
    struct refusals refusals;
    int32_t watched; /* requests that its rule applied to */

    struct check_entry entry; /* has no summary until there is a verdict */
    int32_t occurrences;      /* of that verdict */
    bool takes_observations;  /* the latest report is the one in the entry */
};

#endif
