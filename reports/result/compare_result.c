#include "reports/result/compare_result.h"

#include <math.h>
#include <stdio.h>

struct units_text comparison_change_text(const struct comparison *comparison, double change)
{
    struct units_text out = {"-"};
    if (comparison->is_difference && !isnan(change)) {
        snprintf(out.text, sizeof out.text, "%+.2f pt", change * 100);
    } else if (!isnan(change)) {
        snprintf(out.text, sizeof out.text, "%+.1f%%", change * 100);
    }
    return out;
}
