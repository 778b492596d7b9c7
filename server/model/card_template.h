/* Finds a card's chat template, and what it tells of tools and reasoning. */
#ifndef WEIR_MODEL_CARD_TEMPLATE_H
#define WEIR_MODEL_CARD_TEMPLATE_H

#include "server/model/card.h"

/* The folder's .jinja files come first. `entry` is the chat_template in the file `entry_file`: a
 * string, a list of named templates, or NULL. Finding no template is no error. */
bool card_read_template(struct model_card *card, const char *folder, const char *entry_file,
                        const cJSON *entry, struct error *error);

/* `source` is one of Weir's own, so it compiles. */
void card_use_own_template(struct model_card *card, const char *source);
void card_use_synthetic_template(struct model_card *card);

#endif
