/* Parts of large bodies. Each lasts until the program ends. */
#ifndef WEIR_TESTS_SERVER_BODIES_H
#define WEIR_TESTS_SERVER_BODIES_H

#include <stddef.h>

#define TOP_LOGPROBS "'ignore_eos':true,'logprobs':true,'top_logprobs':20"

const char *repeated(const char *text, size_t count);

/* "FIRST<between>FIRST+1<between>..." */
const char *numbers(int first, int count, const char *between);

#endif
