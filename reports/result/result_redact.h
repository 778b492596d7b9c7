/* The last guard before a result is shown or saved. */
#ifndef WEIR_REPORTS_RESULT_REDACT_H
#define WEIR_REPORTS_RESULT_REDACT_H

#include "reports/result/result.h"

/* Removes the process's secrets from every text that a server had a hand in. */
void result_redact(struct result *result);

#endif
