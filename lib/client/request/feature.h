/* What a request can ask for beside its prompt. A dialect says which of these it can express, and a
 * profile which of them a target takes. */
#ifndef WEIR_CLIENT_FEATURE_H
#define WEIR_CLIENT_FEATURE_H

enum feature {
    /* Weir's additions. A request that lacks one still asks the same question, so one that cannot
     * be sent is left out. */
    FEATURE_IGNORE_EOS,
    FEATURE_CAP, /* under its usual name */
    FEATURE_STREAM_USAGE,
    FEATURE_TEMPERATURE,
    FEATURE_NO_ECHO,
    FEATURE_NO_STORE,
    FEATURE_SMALL_CAP,
    FEATURE_THINKING,

    /* A request that lacks one of these is another request, so it is refused instead. */
    FEATURE_OTHER_CAP, /* the cap under its second name, on purpose */
    FEATURE_TOP_P,
    FEATURE_SEED,
    FEATURE_STOPS,
    FEATURE_CHOICES,
    FEATURE_LOGPROBS,
    FEATURE_LOGIT_BIAS,
    FEATURE_TOOL_CHOICE,
    FEATURE_TOOLS,
    FEATURE_JSON_OBJECT,
    FEATURE_JSON_SCHEMA,
    FEATURE_BASE64,

    /* Forms of the prompt, which cannot be taken out of a request to try the rest. */
    FEATURE_IMAGES,
    FEATURE_TOOL_CALLS, /* earlier calls and their results */
    FEATURE_BATCH,      /* several prompts */
    FEATURE_COUNT,
};

#define FEATURE_BIT(feature) (1U << (feature))
#define FEATURE_ADDITIONS (FEATURE_BIT(FEATURE_OTHER_CAP) - 1)
#define FEATURE_OPTIONS (FEATURE_BIT(FEATURE_IMAGES) - 1) /* the additions too */

/* For messages: its name in a chat request, as a dataset has it. */
const char *feature_name(enum feature feature);

#endif
