/* A scenario as the generator draws it and as it is shrunk: questions made of values, and callers
 * that ask them. It is plain data without owners, so it is copied by assignment. */
#ifndef WEIR_CONFORMANCE_EXPLORE_OUTLINE_H
#define WEIR_CONFORMANCE_EXPLORE_OUTLINE_H

#include "conformance/explore/values.h"
#include "conformance/judges/ask.h"

enum {
    MAX_QUESTION_VALUES = 8,
    MAX_CALLERS = 12,
};

/* With no value it is a plain, greedy request for a few tokens. */
struct question {
    const struct dialect *dialect;
    int32_t topic;
    const struct value *values[MAX_QUESTION_VALUES];
    int32_t value_count;
};

/* When a caller starts, by the one before it. */
enum joining {
    JOINS_AFTER, /* all before it have ended */
    JOINS_PREFILL,
    JOINS_DECODE,
    JOINS_AT_THE_END,
    JOINS_BEHIND, /* that one has ended, and others may go on */
    JOINING_COUNT,
};

struct caller {
    int32_t question;
    bool stream;
    enum joining joins;
    int32_t copies; /* 0 is one */
};

struct outline {
    struct question questions[MAX_CALLERS];
    int32_t question_count;
    struct caller callers[MAX_CALLERS];
    int32_t caller_count;
    bool lacks_references; /* the steps that ask each topic alone first, to compare with */
    bool is_fresh;         /* its prompts are new in each run */
    int32_t variant;       /* each gives the same outline other prompts */
};

/* What is known of the target that bodies are sized from. */
struct sizing {
    const struct target *target;
    bool lacks_plain;    /* so every caller streams */
    int32_t tokens;      /* the usual cap */
    int32_t most_tokens; /* that the target makes in a few seconds */
    int32_t bare_tokens; /* of a sized prompt with no filler; 0 if usage does not tell */
    double word_tokens;  /* for each word of filler */
};

struct written {
    struct scenario scenario;
    int32_t first_caller; /* the step of caller 0; those before it are references */
    int32_t timed_step;   /* a lone, plain stream; or 0 */
};

/* The caller frees the scenario. */
struct written outline_write(const struct outline *outline, const struct sizing *sizing);

/* Of a sized prompt, with its filler; 0 if that cannot be made. */
int32_t sizing_prompt_tokens(const struct sizing *sizing, const struct value *value);

/* The text after the filler of a sized prompt. */
#define SIZED_PROMPT "Go on."

/* Each returns the index of what it added. */
int32_t outline_ask(struct outline *outline, struct question question);
int32_t outline_call(struct outline *outline, struct caller caller);

void outline_drop_caller(struct outline *outline, int32_t index);
void question_drop_value(struct question *question, int32_t index);

/* Its value of the row that `value` is in; or NULL. */
const struct value *question_value_in_row(const struct question *question,
                                          const struct value *value);

unsigned question_flags(const struct question *question);
const struct question *outline_question(const struct outline *outline, int32_t caller);

/* Of the questions that some caller asks. */
int32_t outline_value_count(const struct outline *outline);

/* Whether it has the company of `part`, and a value that each of its values stands for. */
bool outline_covers(const struct outline *outline, const struct outline *part);

/* The first to ask that question; 0 if none does. */
int32_t outline_first_caller(const struct outline *outline, int32_t question);

/* Only the callers of that one's question, each in turn. */
struct outline outline_isolate(const struct outline *outline, int32_t caller);

/* Whether any two of its requests are open together. */
bool outline_has_company(const struct outline *outline);

/* "a request with `seed: 7` that joins a plain one in prefill". The caller frees it. */
char *outline_describe(const struct outline *outline, const struct dialect *usual);

/* What its values are called, in alphabetical order: "n=2+stop=string". The caller frees it. */
char *outline_key(const struct outline *outline, const struct dialect *usual);

#endif
