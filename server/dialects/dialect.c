#include "server/dialects/dialect.h"

const struct dialect *served_dialect_at(size_t index)
{
    static const struct endpoint *const endpoints[] = {
        &chat_endpoint,     &completions_endpoint, &responses_endpoint,
        &messages_endpoint, &triton_endpoint,      &embeddings_endpoint,
    };
    return index < COUNT_OF(endpoints) ? endpoints[index]->dialect : NULL;
}
