#include "bench/load/arrivals.h"

#include "lib/base/text.h"

static double poisson_gap(struct random *random, double burstiness UNUSED)
{
    return random_gamma(random, 1);
}

static double constant_gap(struct random *random UNUSED, double burstiness UNUSED)
{
    return 1;
}

/* Burstiness is the distribution's shape, as in vLLM: below 1 is burstier than Poisson. */
static double gamma_gap(struct random *random, double burstiness)
{
    return random_gamma(random, burstiness) / burstiness;
}

static const struct arrival_process processes[] = {
    {"poisson", true, false, poisson_gap},
    {"constant", false, false, constant_gap},
    {"gamma", true, true, gamma_gap},
};

const struct arrival_process *arrival_process_default(void)
{
    return &processes[0];
}

const struct arrival_process *arrival_process_named(const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        if (text_equal(name, processes[i].name)) {
            return &processes[i];
        }
    }
    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", processes[i].name);
    }
    error_format(error, "there is no arrival process '%s'; use one of %s", name, names.data);
    buffer_free(&names);
    return NULL;
}
