#include "bench/load/dry_run.h"

#include "bench/load/schedule.h"
#include "bench/load/supply.h"
#include "lib/base/clock.h"

static void write_line(struct buffer *line, int64_t at_ns, const struct slot *slot, int32_t number,
                       const struct turn *turn)
{
    buffer_append_text(line, "{\"at_s\":");
    json_write_number(line, clock_to_seconds(at_ns));
    buffer_printf(line, ",\"input_tokens\":%d,\"output_tokens\":%d", turn->input_tokens,
                  turn->request.expect.max_tokens);
    if (slot->turns > 1) {
        buffer_printf(line, ",\"turn\":%d", number + 1);
    }
    buffer_printf(line, "%s,\"body\":%s}\n", slot->measured ? "" : ",\"warmup\":true",
                  buffer_text(&turn->request.body));
}

bool dry_run_print(const struct load *load, FILE *out)
{
    struct schedule schedule = schedule_begin(load);
    struct buffer line = {0};
    struct slot slot;
    while (!ferror(out) && schedule_next(&schedule, 0, &slot)) {
        struct script script = script_create(load, slot.item);
        for (int32_t turn = 0; turn < slot.turns; turn++) {
            if (turn > 0) {
                conversation_next(script.conversation, &load->targets[script.target], NULL,
                                  &script.turn);
            }
            buffer_truncate(&line, 0);
            write_line(&line, slot.at_ns + turn * load->think_ns, &slot, turn, &script.turn);
            fwrite(line.data, 1, line.length, out);
        }
        script_free(&script);
    }
    buffer_free(&line);
    return fflush(out) == 0 && !ferror(out);
}
