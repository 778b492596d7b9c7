/* A hub on loopback, in a child process. Like the real one, it answers for a .safetensors file
 * with a redirect to storage on another port, and for any other with a redirect to itself. */
#ifndef WEIR_TESTS_MOCK_HUB_H
#define WEIR_TESTS_MOCK_HUB_H

#include <stdbool.h>
#include <stddef.h>

#define MOCK_COMMIT "0123456789abcdef0123456789abcdef01234567"

enum {
    MOCK_FILE_LIMIT = 8
};

/* Shared with the child. Its strings must be there before it starts, as literals are. */
struct mock_hub {
    struct {
        const char *name;
        const char *content;
    } files[MOCK_FILE_LIMIT];
    const char *refusal;        /* a status and headers to answer everything with */
    const char *refused_name;   /* or only the requests for this file */
    int refusals_left;          /* or only this many; 0 for no limit */
    const char *refused_method; /* or only these */
    const char *absence;        /* in place of the hub's own answer for a file that it lacks */
    bool lists_files;
    const char *commit; /* in place of MOCK_COMMIT */
    const char *etag;   /* in place of each file's own */
    /* How storage behaves. */
    size_t cut_after;     /* bytes of each response; 0 for no cut */
    size_t dead_from;     /* it never sends this byte; 0 for no limit */
    int corruptions_left; /* responses whose first byte is wrong */
    bool ignores_ranges;
    bool hides_length;
    const char *extra; /* sent after the content */
    /* What was seen. */
    int requests;
    int with_token;
    int stored_with_token;
    int through_proxy;
    size_t stored_bytes_sent;
};

/* Starts it, once. The child dies with the test program. */
struct mock_hub *mock_hub_start(void);
const char *mock_hub_url(void);

#endif
