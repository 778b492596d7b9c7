#include "server/answer/stop.h"

#include "lib/base/utf8.h"

enum {
    ROOT = 0 /* it is nobody's child or sibling, so it also stands for none */
};

/* A prefix of some stop string. */
struct node {
    int32_t first_child;
    int32_t next_sibling;
    int32_t fallback; /* its longest proper suffix that is a node too */
    int32_t length;
    int32_t match_length; /* of the longest stop string that it ends with, or 0 */
    char byte;
};

struct stop_set {
    ARRAY_OF(struct node) nodes;
};

static int32_t find_child(const struct node *nodes, int32_t parent, char byte)
{
    int32_t child = nodes[parent].first_child;
    while (child != ROOT && nodes[child].byte != byte) {
        child = nodes[child].next_sibling;
    }
    return child;
}

static int32_t follow(const struct node *nodes, int32_t state, char byte)
{
    int32_t child = find_child(nodes, state, byte);
    while (child == ROOT && state != ROOT) {
        state = nodes[state].fallback;
        child = find_child(nodes, state, byte);
    }
    return child;
}

static void insert(struct stop_set *stops, const struct buffer *string)
{
    ARRAY_RESERVE(&stops->nodes, stops->nodes.count + string->length);
    struct node *nodes = stops->nodes.items;
    int32_t parent = ROOT;
    for (size_t at = 0; at < string->length; at++) {
        int32_t child = find_child(nodes, parent, string->data[at]);
        if (child == ROOT) {
            child = (int32_t)stops->nodes.count++;
            nodes[child] = (struct node){.next_sibling = nodes[parent].first_child,
                                         .length = nodes[parent].length + 1,
                                         .byte = string->data[at]};
            nodes[parent].first_child = child;
        }
        parent = child;
    }
    nodes[parent].match_length = nodes[parent].length;
}

/* Breadth first, because a node's fallback is shorter than it is. */
static void link_fallbacks(struct stop_set *stops)
{
    struct node *nodes = stops->nodes.items;
    int32_t *queue = MEMORY_NEW(int32_t, stops->nodes.count);
    size_t queued = 1;
    for (size_t next = 0; next < queued; next++) {
        int32_t parent = queue[next];
        for (int32_t child = nodes[parent].first_child; child != ROOT;
             child = nodes[child].next_sibling) {
            struct node *node = &nodes[child];
            node->fallback =
                parent == ROOT ? ROOT : follow(nodes, nodes[parent].fallback, node->byte);
            node->match_length = MAX(node->match_length, nodes[node->fallback].match_length);
            queue[queued++] = child;
        }
    }
    free(queue);
}

struct stop_set *stop_set_create(const struct buffer *strings, size_t count)
{
    struct stop_set *stops = MEMORY_NEW(struct stop_set, 1);
    *ARRAY_ADD(&stops->nodes) = (struct node){0};
    for (size_t index = 0; index < count; index++) {
        const struct buffer *string = &strings[index];
        if (utf8_valid_prefix(string->data, string->length) == string->length) {
            insert(stops, string);
        }
    }
    link_fallbacks(stops);
    return stops;
}

void stop_set_destroy(struct stop_set *stops)
{
    if (stops != NULL) {
        free(stops->nodes.items);
        free(stops);
    }
}

size_t stop_set_size(const struct stop_set *stops)
{
    return stops != NULL ? stops->nodes.count * sizeof(struct node) : 0;
}

size_t stop_search_advance(struct stop_search *search, const struct stop_set *stops, bool may_stop,
                           const char *bytes, size_t length)
{
    const struct node *nodes = stops->nodes.items;
    size_t at = 0;
    while (at < length && !search->found) {
        search->state = follow(nodes, search->state, bytes[at++]);
        const struct node *node = &nodes[search->state];
        search->found = may_stop && node->match_length > 0;
        search->suspect_length = (size_t)(search->found ? node->match_length : node->length);
    }
    return at;
}
