/* A scenario of one request, as a curl command. */
#include "conformance/reproducer/headers.h"
#include "conformance/reproducer/reproducer.h"
#include "lib/base/utf8.h"
#include "lib/client/target/target_redact.h"

enum {
    MAX_BODY_BYTES = 2000 /* more is no longer read, or pasted whole */
};

static bool is_one_request(const struct scenario *scenario)
{
    const struct step *step = scenario->steps.items;
    return scenario->steps.count == 1 && step->copies == 1 && step->leave.at == AT_NONE &&
           step->pause_ns == 0 && step->start.delay_ns == 0 &&
           (step->header == NULL || step->header[0] != '@'); /* which curl takes for a file */
}

static void add_extra_body(struct buffer *body, const struct target *target)
{
    cJSON *extra = target_shown_extra_body(target);
    cJSON *json =
        extra != NULL ? json_parse(buffer_text(body), body->length, &(struct error){0}) : NULL;
    if (cJSON_IsObject(json)) {
        json_merge_patch(json, extra, false);
        buffer_truncate(body, 0);
        json_write(body, json);
    }
    cJSON_Delete(json);
    cJSON_Delete(extra);
}

static void add_option(struct buffer *line, const char *option, const char *value)
{
    buffer_printf(line, " %s ", option);
    text_append_shell_word(line, value);
}

static void add_headers(struct buffer *line, const struct step *step, const struct target *target)
{
    struct shown_headers headers = shown_headers_of(target);
    for (size_t i = 0; i < headers.count; i++) {
        char *start = text_format("%s: %s", headers.items[i].name, headers.items[i].text);
        add_option(line, "-H", start);
        if (headers.items[i].variable != NULL) {
            buffer_printf(line, "\"$%s\"", headers.items[i].variable);
        }
        free(start);
    }
    shown_headers_free(&headers);
    if (step->header != NULL) {
        add_option(line, "-H", step->header);
    }
}

/* A report would spell out what is not, and the command would then send other bytes. */
static bool is_printable(const struct buffer *text)
{
    struct buffer shown = {0};
    utf8_append_printable(&shown, buffer_text(text), text->length);
    bool is_same = buffer_equal(&shown, text);
    buffer_free(&shown);
    return is_same;
}

char *reproducer_curl(const struct scenario *scenario, const struct target *target)
{
    if (!is_one_request(scenario)) {
        return NULL;
    }
    const struct step *step = scenario->steps.items;
    struct buffer body = {0};
    scenario_expand(&body, step->body, &(struct scenario_values){target->model, "fresh"});
    add_extra_body(&body, target);
    struct buffer line = {0};
    char *url = target_endpoint(target, step->dialect, step->stream);
    buffer_append_text(&line, "curl -sSNgi ");
    text_append_shell_word(&line, url);
    add_headers(&line, step, target);
    add_option(&line, "--data-raw", buffer_text(&body));
    target_redact(target, &line);
    if (body.length > MAX_BODY_BYTES || !is_printable(&body) || !is_printable(&line)) {
        buffer_free(&line);
    }
    free(url);
    buffer_free(&body);
    return line.length > 0 ? buffer_take(&line) : NULL;
}
