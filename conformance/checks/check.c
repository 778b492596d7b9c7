#include "conformance/checks/check.h"

const struct check *check_for(enum rule_id rule)
{
    static const struct check *const tables[] = {
        hang_checks,  pressure_checks, order_checks,      stream_checks,
        api_checks,   feature_checks,  connection_checks, disconnect_checks,
        abort_checks, gateway_checks,  explore_checks,    answer_checks,
    };
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        for (const struct check *check = tables[table];
             check->stimulus != NULL || check->needs != 0; check++) {
            if (check->rule == rule) {
                return check;
            }
        }
    }
    return NULL;
}
