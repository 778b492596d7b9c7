/* A dataset's row, which is written as the chat API takes it, as a request for any API. What an API
 * cannot carry is refused by name. */
#ifndef WEIR_WORKLOAD_CHAT_ROW_H
#define WEIR_WORKLOAD_CHAT_ROW_H

#include "bench/workload/dataset.h"
#include "lib/client/target/target.h"

struct chat_row {
    struct request request; /* less the messages, the cap and the streaming */
    ARRAY_OF(struct request_message) messages;
    const cJSON *prompt; /* as the row has it; or NULL */

    /* What those point to. */
    cJSON *tree;
    cJSON *members;
    ARRAY_OF(void *) owned;
};

/* `source` may be NULL. Free the row even after a failure. */
bool chat_row_read(struct chat_row *row, const struct dataset *dataset,
                   const struct dataset_row *source, const struct target *target,
                   struct error *error);
void chat_row_free(struct chat_row *row);

/* Whether it is a member of the chat API's own. */
bool chat_row_knows(const char *name);

/* Frees `memory` with the row, and returns it. */
void *chat_row_keep(struct chat_row *row, void *memory);

/* Adds a message, and takes `text`, which may be NULL. It lasts until the next is added. */
struct request_message *chat_row_say(struct chat_row *row, enum request_role role, char *text);

/* With all its messages so far. It lasts until the next is added. */
struct request chat_row_request(const struct chat_row *row);

#endif
