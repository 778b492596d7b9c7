/* A dataset, whatever its format was: rows of turns. Only what will be sent is kept, in large
 * arrays, so that memory does not grow with the file. */
#ifndef WEIR_WORKLOAD_DATASET_H
#define WEIR_WORKLOAD_DATASET_H

#include "bench/workload/source.h"
#include "bench/workload/workload.h"
#include "lib/base/large_array.h"
#include "lib/base/text.h"
#include "lib/client/dialects/dialect.h"
#include "lib/tokenizer/tokenizer.h"

enum {
    DATASET_MAX_TOKENS = 16 * 1024 * 1024, /* in one prompt or answer */
    BLOCK_TOKENS = 512,                    /* of each of a Mooncake row's hash_ids */
};

/* The `line` that a dataset keeps counts this many more for each file before its own. */
#define LINES_PER_FILE (INT64_C(1) << 40)

struct dataset_turn {
    size_t text; /* what the user says: see dataset_text. 0 for filler, or with a request */
    int32_t input_tokens;
    int32_t output_tokens; /* 0 if not given */
    bool holds_length;     /* `output_tokens` is the length to reach, not only a cap */
    bool is_filler;
    bool is_tool_result; /* filler that answers a call, in place of a user */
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
    size_t request;   /* JSON: members of the first request, such as messages and tools; or 0 */
    uint64_t session; /* the same in rows that a log has in one conversation; or 0 */
    int32_t model;    /* among the dataset's, or TARGET_MODEL */
    const struct dialect *dialect; /* set when `request` is a whole body, for that API */
};

struct dataset {
    const struct tokenizer *tokenizer; /* NULL: lengths of text are estimated */
    int32_t max_turns;                 /* 0: the format's own default */
    const struct dialect
        *dialect;             /* that the user named, which a whole body must be for; or NULL */
    const char *prompt_field; /* or NULL */
    bool ignores_models;

    struct text_list files;
    struct text_list files_left_out;
    int64_t first_line; /* of the file in hand, less 1 */
    bool in_table;      /* that file is a table */
    const char *format;
    uint64_t hash;
    bool is_trace;      /* its rows can be sent at their own times */
    bool is_log;        /* some row has both a time and a prompt */
    char *time_problem; /* why such a log is no trace; or NULL */
    int64_t untimed_line;
    const char *unit_doubt; /* another way to read its times, if they prove too dense; or NULL */
    struct text_list models;
    size_t rows_with_model;
    LARGE_ARRAY_OF(struct dataset_row) rows;
    LARGE_ARRAY_OF(struct dataset_turn) turns;
    LARGE_ARRAY_OF(uint64_t) blocks;
    LARGE_ARRAY_OF(char) texts;
    ARRAY_OF(struct dataset_member) members;
    int64_t rows_left_out;
    char *first_left_out; /* its line, and why */
};

/* Set the members above `files` first. `path` is a file or a folder. Free the dataset even after a
 * failure. */
bool dataset_load(struct dataset *dataset, const char *path, struct error *error);
void dataset_free(struct dataset *dataset);

/* A text as in a JSON tree; NULL for 0. */
const char *dataset_text(const struct dataset *dataset, size_t place);

/* Adds the file, or those in the folder and below it, in the order of their names. */
bool dataset_list_files(const char *path, struct text_list *files, struct text_list *others,
                        struct error *error);

/* "FILE, line 7"; the short one names the file only if there are several. The caller frees them. */
char *dataset_place(const struct dataset *dataset, int64_t line);
char *dataset_short_place(const struct dataset *dataset, int64_t line);

/* Adds it to `models` if need be. */
int32_t dataset_model_place(struct dataset *dataset, const char *model);

/* The rest is for the formats, whose lines are those of their file. One fails without naming the
 * file or the line. */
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

/* For a row that is itself a whole body. */
void dataset_remove_labels(cJSON *body, const char *prompt_member);

/* Takes the last row's time, model, conversation and answer length from what `row` says of them.
 * `body` is its request, if that is a member of it; else NULL. */
bool dataset_take_log(struct dataset *dataset, const cJSON *row, const cJSON *body,
                      struct error *error);
bool dataset_is_time(const char *name);
void dataset_settle_times(struct dataset *dataset);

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
struct dataset_row *dataset_last_row(const struct dataset *dataset);
struct dataset_turn *dataset_add_turn(struct dataset *dataset, const char *text);

size_t dataset_keep_text(struct dataset *dataset, const char *text);

/* A row of a trace. `at_ns` is NULL when it has no time. */
bool dataset_add_lengths(struct dataset *dataset, int64_t line, const int64_t *at_ns,
                         int32_t input_tokens, int32_t output_tokens, struct error *error);

/* For a row that is well formed, and yet holds nothing that can be sent. */
void dataset_leave_out(struct dataset *dataset, int64_t line, const char *why);

/* `value` as a number of tokens. `name` is the column or member. */
bool dataset_token_count(double value, const char *name, int32_t *count, struct error *error);
int32_t dataset_measure(const struct dataset *dataset, const char *text);

#endif
