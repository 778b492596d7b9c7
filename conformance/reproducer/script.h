/* A Python program while it is written. */
#ifndef WEIR_CONFORMANCE_REPRODUCER_SCRIPT_H
#define WEIR_CONFORMANCE_REPRODUCER_SCRIPT_H

#include "conformance/scenario/scenario.h"
#include "lib/client/target/target.h"

struct script {
    struct buffer code;
    const struct scenario *scenario;
    const struct target *target;
    bool is_serial; /* each step starts when the last has ended, so none needs a thread to wait */
};

#define PUT(script, ...) buffer_printf(&(script)->code, __VA_ARGS__)

static inline const struct step *step_at(const struct script *script, int32_t number)
{
    return &script->scenario->steps.items[number - 1];
}

/* What follows a step's name to give one request: a step with copies is a list. */
static inline const char *first_of(const struct script *script, int32_t number)
{
    return step_at(script, number)->copies > 1 ? "[0]" : "";
}

/* script_text.c: the only ways in which text from elsewhere gets in. Each removes secrets. */
void script_literal(struct script *script, const char *bytes, size_t length);
void script_text(struct script *script, const char *text);
void script_comment(struct script *script, const char *label, const char *text);
void script_body(struct script *script, const char *body, int32_t number);

/* script_steps.c */
bool script_can_be_serial(const struct scenario *scenario);
void script_path(struct script *script, const struct dialect *dialect, bool stream);
void script_steps(struct script *script);

#endif
