/* Something that stands between every outlet and its source, as a proxy would. Each of its
 * functions takes the place of what the outlet does alone, which is declared below them. */
#ifndef WEIR_OUTLET_FILTER_H
#define WEIR_OUTLET_FILTER_H

#include "server/outlet/outlet.h"

struct outlet_filter {
    /* Sets `filter_state`, unless it fails. */
    bool (*open)(struct outlet *outlet, struct buffer *body, struct quota *quota,
                 struct error *error);
    void (*admit)(struct outlet *outlet, struct request *request);
    size_t (*memory)(const struct outlet *outlet); /* beside the encoder's */
    bool (*is_ready)(struct outlet *outlet);
    void (*send)(struct outlet *outlet, const struct reply_event *event);

    /* The source has gone, or the client. The filter decides when the outlet is destroyed. */
    void (*released)(struct outlet *outlet);
    void (*left)(struct outlet *outlet);

    /* Makes the gauges those that clients are to see. False when there are to be none. */
    bool (*edit_gauges)(struct outlet_filter *filter, struct engine_gauges *gauges);
};

bool outlet_has_room(struct outlet *outlet);
void outlet_write(struct outlet *outlet, const struct reply_event *event);
void outlet_resume_source(struct outlet *outlet);
void outlet_cancel_source(struct outlet *outlet); /* and forgets it */
void outlet_destroy(struct outlet *outlet);

#endif
