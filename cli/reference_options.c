#include "cli/reference_options.h"

#include "lib/base/console.h"
#include "lib/client/target/target_redact.h"

#include <string.h>

/* Sound 16-bit servers agree on over 98% of tokens, and one with a generic template on about 92%. */
#define DEFAULT_MIN_AGREEMENT 0.95

static bool parse_url(const char *text, void *target, struct error *error)
{
    return target_set_url(target, text, error);
}

static void write_url(struct buffer *line, const char *text UNUSED, const void *value)
{
    const struct target *target = value;
    struct buffer url = {0};
    buffer_append_text(&url, target->url);
    target_redact(target, &url);
    text_append_shell_word(line, buffer_text(&url));
    buffer_free(&url);
}

void reference_options_add(struct options *options, struct reference_options *chosen,
                           struct check_settings *settings)
{
    settings->min_agreement = DEFAULT_MIN_AGREEMENT;
    options_heading(options, "Answers");
    options_custom_once(options, "reference", "URL", parse_url, &chosen->target,
                        "Have this server, with the same model, score the answers; its key is "
                        "$WEIR_REFERENCE_KEY");
    options_write_with(options, write_url);
    options_text(options, "reference-model", "NAME", &chosen->model,
                 "The model to ask there (default: the first that it lists)");
    options_fraction(options, "min-agreement", &settings->min_agreement,
                     "The share of tokens that must be the reference's first choice");
}

enum status reference_options_resolve(const struct options *options,
                                      struct reference_options *chosen,
                                      struct check_settings *settings)
{
    struct target *target = &chosen->target;
    if (target->url == NULL) {
        return chosen->model != NULL || options_given(options, "min-agreement")
                   ? options_refuse(options,
                                    "--reference-model and --min-agreement need --reference")
                   : STATUS_PASSED;
    }
    if (settings->gateway) {
        return options_refuse(options,
                              "in gateway mode no model answers, so leave --reference out");
    }
    const char *key = getenv("WEIR_REFERENCE_KEY");
    size_t length = key != NULL ? strcspn(key, "\r\n") : 0;
    target->api_key = length > 0 ? text_copy_bytes(key, length) : NULL;
    target->model = text_copy(chosen->model);
    target->dialect = &completions_dialect;
    target_hide_secrets(target);
    settings->reference = target;
    return STATUS_PASSED;
}

enum status reference_options_connect(struct reference_options *chosen,
                                      const struct target *pattern, int64_t wait_ns)
{
    struct error error;
    if (chosen->target.url == NULL) {
        return STATUS_PASSED;
    }
    chosen->target.cacert = text_copy(pattern->cacert);
    if (target_discover(&chosen->target, wait_ns, &error) != DISCOVERY_READY) {
        console_error("--reference: %s", error.message);
        return STATUS_NO_VERDICT;
    }
    return STATUS_PASSED;
}
