/* A dataset in memory, whatever its format was: rows of turns. Only what will be sent is kept. */
#ifndef WEIR_WORKLOAD_DATASET_H
#define WEIR_WORKLOAD_DATASET_H

#include "bench/workload/source.h"
#include "lib/base/text.h"
#include "lib/client/dialects/dialect.h"
#include "lib/tokenizer/tokenizer.h"

enum {
    DATASET_MAX_TOKENS = 16 * 1024 * 1024, /* in one prompt or answer */
    BLOCK_TOKENS = 512,                    /* of each of a Mooncake row's hash_ids */
};

struct dataset_turn {
    char *text; /* what the user says, as in a JSON tree; NULL for filler, or with a request */
    int32_t input_tokens;
    int32_t output_tokens; /* 0 if not given */
    bool holds_length;     /* `output_tokens` is the length to reach, not only a cap */
    bool is_filler;
};

enum member_handling {
    MEMBER_IS_SENT,
    MEMBER_IS_NOT_SENT, /* it labels the row, or the run has its own */
    MEMBER_IS_REFUSED,
};

/* A name that rows use beside their prompt and lengths. */
struct dataset_member {
    char *name;
    enum member_handling handling;
    int64_t line; /* of its first use */
};

struct dataset_row {
    int64_t at_ns; /* in a trace */
    int64_t line;
    uint32_t first_turn;
    uint32_t turn_count;
    uint32_t first_block;
    uint32_t block_count;
    char *request; /* JSON: members of the first request, such as messages and tools; or NULL */
    const struct dialect *dialect; /* set when `request` is a whole body, for that API */
};

struct dataset {
    const struct tokenizer *tokenizer; /* NULL: lengths of text are estimated */
    int32_t max_turns;                 /* 0: the format's own default */
    const struct dialect
        *dialect; /* that the user named, which a whole body must be for; or NULL */
    const char *format;
    uint64_t hash;
    bool is_trace;
    ARRAY_OF(struct dataset_row) rows;
    ARRAY_OF(struct dataset_turn) turns;
    ARRAY_OF(uint64_t) blocks;
    ARRAY_OF(struct dataset_member) members;
    int64_t rows_left_out;
    char *first_left_out; /* its line, and why */
};

/* Set `tokenizer`, `max_turns` and `dialect` first. Free the dataset even after a failure. */
bool dataset_load(struct dataset *dataset, const char *path, struct error *error);
void dataset_free(struct dataset *dataset);

/* The rest is for the formats. One fails without naming the file or the line. */
struct dataset_format {
    bool (*recognizes)(const char *extension, const char *head);
    bool (*read)(struct dataset *dataset, struct source *source, struct error *error);
};

extern const struct dataset_format json_format;
extern const struct dataset_format csv_format;
extern const struct dataset_format lines_format;

bool dataset_take_json_row(struct dataset *dataset, const cJSON *row, int64_t line,
                           struct error *error);

/* Adds the members of `row` that are for the server to `request`, and makes that the last row's.
 * `own` names those that the row's shape has used, and ends with NULL. */
bool dataset_take_members(struct dataset *dataset, const cJSON *row, const char *const *own,
                          cJSON *request, struct error *error);
bool dataset_note_member(struct dataset *dataset, const char *name, enum member_handling handling,
                         int64_t line, struct error *error);
/* For an object of which only the members in `own` can be sent. */
bool dataset_note_unsent(struct dataset *dataset, const cJSON *object, const char *const *own,
                         int64_t line, struct error *error);
void dataset_set_request(struct dataset *dataset, const cJSON *request);

/* A chat message, as a row would have it. */
cJSON *dataset_create_message(const char *role, const char *content);

/* `names` ends with NULL. */
bool dataset_is_among(const char *name, const char *const *names);

/* A picture, a sound or a video, as other tools name the file of one. */
bool dataset_is_media(const cJSON *member);

/* Null, an empty string or an empty list: what a table has for no value. */
bool dataset_is_blank(const cJSON *member);

/* Whether there is room for a row of that many bytes. Every format asks before it adds one. */
bool dataset_admit(const struct dataset *dataset, size_t bytes, struct error *error);

/* Turns and blocks are added to the last row. */
struct dataset_row *dataset_add_row(struct dataset *dataset, int64_t line);
struct dataset_turn *dataset_add_turn(struct dataset *dataset, const char *text);

/* A row of a trace. `at_ns` is NULL when it has no time. */
bool dataset_add_lengths(struct dataset *dataset, int64_t line, const int64_t *at_ns,
                         int32_t input_tokens, int32_t output_tokens, struct error *error);

/* For a row that is well formed, and yet holds nothing that can be sent. */
void dataset_leave_out(struct dataset *dataset, int64_t line, const char *why);

/* `value` as a number of tokens. `name` is the column or member. */
bool dataset_token_count(double value, const char *name, int32_t *count, struct error *error);
int32_t dataset_measure(const struct dataset *dataset, const char *text);

#endif
