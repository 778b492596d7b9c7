/* What Weir asks of a target, in no API's words, and the one place where that becomes a body and an
 * expectation of the reply. A request borrows all that it points to. All zero asks for nothing. */
#ifndef WEIR_CLIENT_REQUEST_H
#define WEIR_CLIENT_REQUEST_H

#include "lib/base/text.h"
#include "lib/client/reply/reply.h"
#include "lib/client/request/feature.h"

struct target;

enum request_role {
    ROLE_USER,
    ROLE_ASSISTANT,
    ROLE_SYSTEM,
    ROLE_TOOL, /* the result of a call */
};

/* Text, or else an image. */
struct request_part {
    const char *text;
    const char *image_url;    /* a link, or data:TYPE;base64,... */
    const char *image_detail; /* or NULL */
};

struct request_call {
    const char *id;
    const char *name;
    const char *arguments; /* JSON */
};

/* Every string is as in a JSON tree: see lib/base/json.h. */
struct request_message {
    enum request_role role;
    const char *text; /* or NULL, with parts or only calls */
    const struct request_part *parts;
    size_t part_count;
    const struct request_call *calls; /* that the assistant made */
    size_t call_count;
    const char *call_id; /* that a tool's result answers */
    /* The message as a dataset has it, which may hold more than the above. A dialect that
     * `takes_chat_messages` sends this. */
    const cJSON *original;
};

struct request_tool {
    const char *name;
    const char *description; /* or NULL */
    const char *parameters;  /* a JSON Schema; or NULL */
    bool strict;
};

enum tool_choice {
    TOOL_CHOICE_DEFAULT,
    TOOL_CHOICE_NONE,
    TOOL_CHOICE_REQUIRED,
    TOOL_CHOICE_NAMED,
};

struct token_bias {
    int32_t token;
    double bias;
};

enum answer_format {
    ANSWER_TEXT,
    ANSWER_JSON_OBJECT,
    ANSWER_JSON_SCHEMA,
};

struct request {
    const struct dialect *dialect; /* NULL: the target's */
    bool stream;                   /* where the dialect streams; it then asks for usage too */

    /* The prompt is one of these three. An API of plain text joins messages with line breaks. */
    const char *text;
    const struct request_message *messages;
    size_t message_count;
    const char *const *batch; /* each gets its own choices, or its own embedding */
    size_t batch_count;

    int32_t max_tokens;  /* for each choice; 0 is none, or the default of an API that needs one */
    bool other_cap_name; /* max_completion_tokens in place of max_tokens */
    bool ignore_eos;
    const char *const *stops;
    size_t stop_count;

    bool has_temperature; /* alone, it asks for greedy answers */
    double temperature;
    double top_p; /* 0 leaves it out */
    bool has_seed;
    int64_t seed;
    int32_t choices;  /* 0 is one */
    int32_t logprobs; /* how many alternatives to give for each token; 0 asks for none */
    const struct token_bias *biases;
    size_t bias_count;
    bool thinking; /* asks a model that can reason to do so */

    const struct request_tool *tools;
    size_t tool_count;
    enum tool_choice tool_choice;
    const char *chosen_tool; /* with TOOL_CHOICE_NAMED */

    enum answer_format format;
    const char *schema; /* JSON, with ANSWER_JSON_SCHEMA */
    bool strict_schema;
    bool base64; /* for embeddings */

    /* Further members in the dialect's own words, merged over the body; null removes one. The
     * target's extra body is merged over these. Those that bear on the reply are honoured in the
     * expectation. */
    const cJSON *members;
    /* Bits of the additions that the user asked for. They are sent even if the target refuses. */
    unsigned given;
};

/* A bit for each feature that it uses. `dialect` is the one that will encode it. */
unsigned request_features(const struct request *request, const struct dialect *dialect);

/* The request less those options. Additions are left, for a profile to take out. */
struct request request_without(const struct request *request, unsigned features);

/* Appends the text of its prompt, with a line for each message. */
void request_append_text(struct buffer *out, const struct request *request);
void request_message_append_text(struct buffer *out, const struct request_message *message);

/* All zero to begin with. Encoding into it again reuses its memory. */
struct encoded_request {
    struct buffer body;
    struct reply_expectation expect; /* of what was really sent; lasts as long as this */
    unsigned chosen;          /* the features in the body that no member of the user's decides */
    char *echo;               /* the prompt, where an answer may start with it; or NULL */
    struct text_list secrets; /* among the request's own `members` */
    cJSON *schema;            /* which `expect` points to; or NULL */
};

/* Fits the request to the target's profile, and merges the target's extra body over it. Fails, with
 * the feature's name, when the dialect cannot express the request or the target is known to refuse
 * it; see target_takes. */
bool request_encode(const struct request *request, const struct target *target,
                    struct encoded_request *encoded, struct error *error);

/* For a body that is already written, and need not be JSON. Nothing is fitted to the profile, but
 * the target's extra body is merged over an object. */
void request_encode_body(const struct dialect *dialect, bool stream, const struct buffer *body,
                         const struct target *target, struct encoded_request *encoded);
void encoded_request_copy(struct encoded_request *copy, const struct encoded_request *encoded);
void encoded_request_free(struct encoded_request *encoded);

#endif
