#include "server/sim/cells.h"

#include "kernels/noise.h"

/* The synthetic vocabulary spells the tag a byte to a token. */
static bool ends_tools_tag(const struct cells *cells, const struct span *span, int32_t position)
{
    static const char tag[] = "<tools>";
    for (int32_t at = (int32_t)sizeof tag - 2; at >= 0; at--, position--) {
        if (position < 0 || cell_at(cells, span, position)->token != tag[at]) {
            return false;
        }
    }
    return true;
}

void cells_fill(struct cells *cells, const struct span *span)
{
    for (int32_t index = 0; index < span->length; index++) {
        int32_t position = span->position + index;
        int32_t token = span->tokens[index];
        bool generated = position >= span->prompt_length;
        struct cell cell = {0};
        uint64_t history = 0;
        if (position > 0) {
            /* Attention reads every earlier position. One, picked by the hash, stands for them at
             * a constant cost, and soon lands on any page that is wrong. */
            cell = *cell_at(cells, span, position - 1);
            int32_t earlier = (int32_t)((uint32_t)cell.hash % (uint32_t)position);
            history = counter_hash(cell.hash, cell_at(cells, span, earlier)->hash);
        }
        /* The same for a generated token, so that an answer can be scored as part of a prompt. */
        cell.hash = counter_hash(history, (uint64_t)token);
        cell.token = (uint64_t)token;
        cell.has_ended |= generated && token == cells->end_token;
        struct cell *stored = cell_at(cells, span, position);
        *stored = cell;
        stored->mentions_tools |= !generated && ends_tools_tag(cells, span, position);
    }
}
