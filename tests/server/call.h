/* A client on a bare socket, which shares nothing with lib/client. In the JSON that these
 * functions take, ' stands for ". */
#ifndef WEIR_TESTS_SERVER_CALL_H
#define WEIR_TESTS_SERVER_CALL_H

#include "tests/support/program.h"

#define CHAT "/v1/chat/completions"
#define COMPLETIONS "/v1/completions"
#define RESPONSES "/v1/responses"
#define MESSAGES "/v1/messages"
#define EMBEDDINGS "/v1/embeddings"
#define GENERATE "/v2/models/simulated/generate"
#define GENERATE_STREAM GENERATE "_stream"

#define FAST "--ttft 0 --itl 0 "
#define HELLO "'messages':[{'role':'user','content':'hello'}],'temperature':0"
#define STREAMED "'stream':true,'stream_options':{'include_usage':true}"
#define ENDLESS "'ignore_eos':true,'max_tokens':100000"
#define TWO_TOOLS                                                                      \
    "'tools':[{'type':'function','function':{'name':'weather','parameters':{'type':"   \
    "'object','properties':{'city':{'type':'string'}},'required':['city']}}},{'type':" \
    "'function','function':{'name':'clock'}}]"
/* The same two, as Responses and as Messages spell them. */
#define FLAT_TOOLS(schema_key)                                                                   \
    "'tools':[{'name':'weather','" schema_key "':{'type':'object','properties':{'city':{'type':" \
    "'string'}},'required':['city']}},{'name':'clock'}]"
#define THINKING "'chat_template_kwargs':{'enable_thinking':true}"

enum call_state {
    CALL_OPEN,
    CALL_COMPLETE, /* the reply ended as HTTP says it should */
    CALL_CLOSED,
    CALL_RESET,
    CALL_MALFORMED,
};

struct call {
    int socket;
    enum call_state state;
    int status; /* 0 until the headers are in */
    struct buffer head;
    struct buffer body;
    size_t chunk_count;
    struct buffer unparsed;
    /* Set by call_finish. */
    cJSON *json;        /* the plain reply, or a list of the stream's events */
    struct buffer text; /* of choice 0, in any dialect */
    struct call *next;
};

/* These never fail the test, so any thread may use them. With `receive_bytes` above 0, the socket's
 * receive buffer is about that small. A failure to connect shows when the call is used. */
struct call *call_connect(int port, int receive_bytes);
bool call_write(struct call *call, const char *bytes, size_t length);
void call_free(struct call *call, bool with_reset);

/* Each is false when the reply ends, or a minute passes, before it has its part. */
bool call_read_head(struct call *call);
bool call_read_chunk(struct call *call);
bool call_read_reply(struct call *call); /* sets what call_finish sets */

/* Whether a reply that has been read is a successful one, up to the [DONE] of a stream. */
bool call_succeeded(const struct call *call);

/* A POST, or a GET when `body` is NULL. The caller frees it. */
char *request_text(const char *path, const char *body);

/* Other calls last until calls_close or stop_server. */
struct call *call_open(const struct test_server *server);
void call_send(struct call *call, const char *bytes);
PRINTF_LIKE(4, 5)
struct call *call_post(struct call *call, const char *path, const char *headers,
                       const char *json_format, ...);
void call_drop(struct call *call, bool with_reset);
void calls_close(void);
void stop_server(struct test_server *server);

/* Forgets the last reply, to read the next on the same connection. */
struct call *call_reuse(struct call *call);

/* These fail the test after a minute. */
struct call *call_await(struct call *call, const char *body_part);
struct call *call_finish(struct call *call);

/* Reads for a moment. True if the reply is then still open. */
bool call_stays_open(struct call *call);

/* On a new connection. `start` returns at once; the others read the whole reply. */
#define start(server, path, ...) call_post(call_open(server), (path), "", __VA_ARGS__)
#define post(server, path, ...) call_finish(start((server), (path), __VA_ARGS__))
struct call *get(const struct test_server *server, const char *path);

const char *text_of(const struct call *call);
const char *string_at(const struct call *call, const char *path);
int integer_at(const struct call *call, const char *path);
const cJSON *event_from_end(const struct call *call, int distance); /* 0 is the last */

/* Joins the strings at `path` in the events that have one. The caller frees the result. */
char *join_events(const struct call *call, int choice_index, const char *path);

/* Joins the strings at `path` in the events of that type. The caller frees the result. */
char *join_typed(const struct call *call, const char *type, const char *path);

double metric(const struct test_server *server, const char *name);
void await_metric(const struct test_server *server, const char *name, double value);

/* Waits until nothing runs or waits, and every KV page is back. */
void await_idle(const struct test_server *server);

int server_descriptors(const struct test_server *server);
void await_descriptors(const struct test_server *server, int count);

/* A line of /proc/PID/status, such as "RssAnon:". */
size_t server_memory(const struct test_server *server, const char *key);

#define RUNNING "vllm:num_requests_running"
#define WAITING "vllm:num_requests_waiting"

#endif
