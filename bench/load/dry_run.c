#include "bench/load/dry_run.h"

#include "bench/load/prefetch.h"
#include "bench/load/schedule.h"
#include "lib/base/clock.h"
#include "lib/client/target/target_redact.h"

#include <string.h>

static void write_body(struct buffer *line, const struct encoded_request *request)
{
    if (request->secrets.count == 0) {
        buffer_append(line, request->body.data, request->body.length);
        return;
    }
    cJSON *body = dialect_json(request->body.data);
    struct text_list secrets = {0};
    target_take_row_credentials(&secrets, body, request->expect.dialect);
    json_write(line, body);
    text_list_free(&secrets);
    cJSON_Delete(body);
}

static void write_line(struct buffer *line, int64_t at_ns, const struct schedule_entry *entry,
                       int32_t number, const struct turn *turn)
{
    buffer_append_text(line, "{\"at_s\":");
    json_write_number(line, clock_to_seconds(at_ns));
    buffer_printf(line, ",\"input_tokens\":%d,\"output_tokens\":%d", turn->input_tokens,
                  turn->request.expect.max_tokens);
    if (entry->turns > 1) {
        buffer_printf(line, ",\"turn\":%d", number + 1);
    }
    if (turn->header != NULL) {
        buffer_append_text(line, ",\"header\":");
        json_write_string(line, turn->header, strlen(turn->header));
    }
    buffer_printf(line, "%s,\"body\":", entry->measured ? "" : ",\"warmup\":true");
    write_body(line, &turn->request);
    buffer_append_text(line, "}\n");
}

bool dry_run_print(const struct load *load, FILE *out)
{
    struct schedule schedule = schedule_begin(load);
    struct buffer line = {0};
    struct schedule_entry entry;
    while (!ferror(out) && schedule_next(&schedule, 0, &entry)) {
        struct prepared prepared = prepared_create(load, entry.item);
        int64_t at_ns = entry.at_ns;
        for (int32_t turn = 0; turn < entry.turns; turn++) {
            if (turn > 0) {
                at_ns += load_think_ns(load, entry.item, turn);
                conversation_next(prepared.conversation, &load->targets[prepared.target], NULL,
                                  &prepared.turn);
            }
            buffer_truncate(&line, 0);
            write_line(&line, at_ns, &entry, turn, &prepared.turn);
            fwrite(line.data, 1, line.length, out);
        }
        prepared_free(&prepared);
    }
    buffer_free(&line);
    return fflush(out) == 0 && !ferror(out);
}
