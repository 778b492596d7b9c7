#include "server/answer/delta.h"

void delta_writer_add(struct delta_writer *writer, enum delta_kind kind, const char *bytes,
                      size_t length)
{
    if (length == 0) {
        return;
    }
    if (kind != writer->kind) {
        delta_writer_flush(writer);
        writer->kind = kind;
    }
    writer->tool_calls += kind == DELTA_TOOL_NAME;
    buffer_append(&writer->pending, bytes, length);
}

void delta_writer_flush(struct delta_writer *writer)
{
    if (writer->pending.length == 0) {
        return;
    }
    writer->sink(writer->context, &(struct delta){.kind = writer->kind,
                                                  .tool_index = MAX(writer->tool_calls - 1, 0),
                                                  .bytes = writer->pending.data,
                                                  .length = writer->pending.length});
    buffer_truncate(&writer->pending, 0);
}
