/* Fetches from the mock hub into a cache of the test's own. Waits are counted, and take no time. */
#ifndef WEIR_TESTS_FETCHING_H
#define WEIR_TESTS_FETCHING_H

#include "lib/hub/hub.h"
#include "tests/hub/mock_hub.h"
#include "tests/support/testing.h"

#define MODEL "owner/model"
#define WEIGHTS "0123456789abcdefghijklmnopqrstuvwxyz"
#define CACHED "/hub/models--owner--model"

enum {
    TOKENIZER_FILE,
    CONFIG_FILE,
    TEMPLATE_FILE,
    WEIGHTS_FILE,
    SPARE_FILE,
};

extern struct mock_hub *mock;
extern int waited_s;

/* A new cache, and a hub that behaves. */
int start_afresh(void **state);
#define HUB_TEST(name) cmocka_unit_test_setup(name, start_afresh)

void expect_file(const char *model, enum hub_files wanted, const char *name, const char *content);
void expect_weights(void);
void expect_error(const char *model, const char *cause);

/* Valid until the next call. */
const char *in_home(const char *rest);

#endif
