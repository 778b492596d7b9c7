/* Short words for the columns of the tables of values. */
#ifndef WEIR_CONFORMANCE_EXPLORE_VALUE_TABLE_H
#define WEIR_CONFORMANCE_EXPLORE_VALUE_TABLE_H

#include "conformance/explore/values.h"

#define NEUTRAL VALID, EFFECT_NEUTRAL
#define SHORTENS VALID, EFFECT_SHORTENS
#define REWORDS VALID, EFFECT_REWORDS
#define CHANGES VALID, EFFECT_CHANGES
#define ODD DOUBTFUL, EFFECT_CHANGES
#define BAD INVALID, EFFECT_CHANGES

#define CHAT "chat"
#define TEXT "completions"
#define OPENAI "chat completions"
#define TALK "chat responses messages"
#define EMBED "embeddings"
#define BATCHED "completions embeddings"

#define FOUR(text) text text text text

#endif
