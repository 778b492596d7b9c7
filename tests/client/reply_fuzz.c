/* The SSE parser, the dialects and the validator. The first two bytes choose how to read the rest,
 * which must get the same outcome whole and in pieces. */
#include "lib/client/reply/reply.h"
#include "lib/client/target/gauges.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum outcome judge(uint8_t mode, const char *body, size_t length, size_t piece)
{
    struct reply_expectation expectation = {dialects[MIN(mode % 8, 6)], mode & 8, mode >> 6};
    expectation.demands = (struct demands){.json_arguments = true, .json_answer = mode & 32};
    struct reply *reply = reply_create(&expectation, NULL, NULL);
    for (size_t at = 0; at < length; at += piece) {
        reply_feed(reply, body + at, MIN(piece, length - at), 1);
    }
    reply_end(reply, mode & 16, 2);
    const struct reply_finding *cause = NULL;
    enum outcome outcome = reply_outcome(reply, &cause);
    assert((outcome == OUTCOME_OK) == (cause == NULL));
    struct token_account account = reply_account(reply, 0, -1);
    assert(account.output >= 0 && account.paced_tokens >= 0);
    reply_destroy(reply);
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2) {
        return 0;
    }
    const char *body = (const char *)data + 2;
    assert(judge(data[0], body, size - 2, size) == judge(data[0], body, size - 2, data[1] + 1U));
    char *page = text_copy_bytes(body, size - 2);
    struct gauges gauges;
    gauges_parse(page, &gauges);
    free(page);
    return 0;
}
