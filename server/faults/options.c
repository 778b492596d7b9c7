/* Faults that one member of a request sets off, in that request or in its neighbours. */
#include "lib/base/clock.h"
#include "server/faults/fault.h"

static void note_member(struct injection *injection, cJSON *body)
{
    injection->has_member = json_get(body, injection->fault.member) != NULL;
}

static void die_of_member(struct injection *injection)
{
    if (injection->has_member) {
        injection_kill_server(injection);
    }
}

static void fail_for_member(struct injection *injection)
{
    if (injection->has_member) {
        proxy_crash(injection->proxy);
    }
}

static void drop_member(struct injection *injection, cJSON *body)
{
    cJSON_DeleteItemFromObjectCaseSensitive(body, injection->fault.member);
}

static void note_null_member(struct injection *injection, cJSON *body)
{
    injection->has_member =
        cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(body, injection->fault.member));
}

static void note_empty_member(struct injection *injection, cJSON *body)
{
    const cJSON *member = json_get(body, injection->fault.member);
    injection->has_member = cJSON_IsArray(member) && member->child == NULL;
}

static void refuse_for_member(struct injection *injection)
{
    if (injection->has_member) {
        proxy_fail(injection->proxy, HTTP_STATUS_BAD_REQUEST, "A member needs a value.");
    }
}

static void replace_seed(struct injection *injection UNUSED, cJSON *body)
{
    if (json_get(body, "seed") != NULL) {
        json_set(body, "seed", cJSON_CreateNumber(1));
    }
}

static void derail_for_member(struct injection *injection)
{
    if (injection->has_member) {
        injection_scramble_tokens(injection);
    }
}

static void collapse_for_member(struct injection *injection, struct reply_event event)
{
    if (injection->has_member && event.kind == EVENT_TEXT) {
        event.text = (struct slice){"!", 1};
    }
    injection_pass(injection, event);
}

/* Whether this request and a running one are unlike: one has the member, and the other has not. */
static bool joins_unlike(const struct injection *injection)
{
    for (const struct proxy *each = injection->faults->admitted; each != NULL; each = each->next) {
        FOR_EACH_INJECTION(each, other)
        {
            if (other->fault.row == injection->fault.row && proxy_is_working(each) &&
                other->has_member != injection->has_member) {
                return true;
            }
        }
    }
    return false;
}

static void wedge_in_mixed_batch(struct injection *injection)
{
    injection->faults->wedged |= injection->has_member && joins_unlike(injection);
}

static void derail_beside_member(struct injection *injection)
{
    if (!injection->has_member && joins_unlike(injection)) {
        injection_scramble_tokens(injection);
    }
}

static void stall_for_member(struct injection *injection)
{
    if (injection->has_member) {
        injection->faults->stalled_until_ns = clock_now_ns() + injection->fault.delay_ns;
    }
}

static bool is_stalled(struct injection *injection)
{
    return clock_now_ns() < injection->faults->stalled_until_ns;
}

const struct fault_row option_faults[] = {
    {"option-crashes", "member=top_k", "The process dies of a request that has `member`.",
     HAS_CHOICES, .body = note_member, .admit = die_of_member},
    {"option-500", "member=presence_penalty", "A request that has `member` gets HTTP 500.",
     HAS_CHOICES, .body = note_member, .admit = fail_for_member},
    {"option-ignored", "member=logit_bias", "`member` is accepted, and has no effect.", HAS_CHOICES,
     .body = drop_member},
    {"null-refused", "member=stop", "A request whose `member` is null gets HTTP 400.", HAS_CHOICES,
     .body = note_null_member, .admit = refuse_for_member},
    {"empty-refused", "member=stop", "A request whose `member` is an empty list gets HTTP 400.",
     HAS_CHOICES, .body = note_empty_member, .admit = refuse_for_member},
    {"seeds-alike", NULL, "Every seed gives the same answer.", HAS_CHOICES, .body = replace_seed},
    {"option-derails", "member=user", "A request that has `member` gets wrong tokens.", HAS_CHOICES,
     .body = note_member, .admit = derail_for_member},
    {"option-collapses", "member=top_p", "A request that has `member` gets ! for each token.",
     HAS_CHOICES, .body = note_member, .event = collapse_for_member},
    {"mixed-batch-wedges", "member=frequency_penalty",
     "The server wedges when a request that has `member` joins one that has not.", HAS_CHOICES,
     .body = note_member, .admit = wedge_in_mixed_batch},
    {"neighbour-derails", "member=frequency_penalty",
     "A request that joins one that has `member`, and has none itself, gets wrong tokens.",
     HAS_CHOICES, .body = note_member, .admit = derail_beside_member},
    {"option-stalls", "member=user,delay=2s",
     "Every request stands still for `delay` when one that has `member` arrives.", HAS_CHOICES,
     .body = note_member, .admit = stall_for_member, .holds = is_stalled},
    {NULL},
};
