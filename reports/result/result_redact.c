#include "reports/result/result_redact.h"

#include "lib/base/secrets.h"

static void redact(char **text)
{
    if (*text != NULL) {
        struct buffer copy = {0};
        buffer_append_text(&copy, *text);
        secrets_redact(secrets_of_process(), &copy);
        free(*text);
        *text = buffer_take(&copy);
    }
}

static void redact_list(struct text_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        redact(&list->items[i]);
    }
}

static void redact_check(struct check_entry *entry)
{
    struct evidence *evidence = &entry->evidence;
    redact(&entry->summary);
    redact_list(&evidence->observed);
    redact(&evidence->request);
    redact(&evidence->wire);
    redact(&evidence->trigger);
    redact(&evidence->scenario);
    redact(&evidence->server_output);
    for (size_t i = 0; i < evidence->timeline.count; i++) {
        redact(&evidence->timeline.items[i].what);
    }
}

static void redact_run(struct bench_run *run)
{
    redact_list(&run->invalid_reasons);
    redact_list(&run->notes);
    for (size_t i = 0; i < run->failures.count; i++) {
        redact(&run->failures.items[i].example);
        redact(&run->failures.items[i].url);
    }
}

void result_redact(struct result *result)
{
    redact(&result->target.url);
    redact(&result->target.model);
    redact(&result->target.server);
    redact_list(&result->invalid_reasons);
    redact_list(&result->notes);
    for (size_t i = 0; i < result->check.checks.count; i++) {
        redact_check(&result->check.checks.items[i]);
    }
    for (size_t i = 0; i < result->bench.runs.count; i++) {
        redact_run(&result->bench.runs.items[i]);
    }
    for (size_t i = 0; i < result->plan.points.count; i++) {
        redact_run(&result->plan.points.items[i].run);
    }
}
