/* Clients of every temper at once, on a server with few slots and a small KV pool. Those that
 * behave must get exactly the answer that they get alone, and nothing may be left behind.
 * WEIR_SOAK_REQUESTS=100000 makes it the long soak. */
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "tests/server/call.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* Is there only in a build with AddressSanitizer, whichever the compiler. */
__attribute__((weak)) void __asan_init(void); // NOLINT(bugprone-reserved-identifier): its name

#define SERVER_OPTIONS \
    "--ttft 1ms --itl 50us --max-running 12 --kv-tokens 1024 --max-step-tokens 96"

enum {
    DEFAULT_REQUESTS = 3000,
    CLIENT_THREADS = 24,
    QUESTIONS = 32,
    SMALL_WINDOW_BYTES = 2048,
    /* From the first third of the run to its end. A leak of 100 bytes a request exceeds it in the
     * long soak. */
    ALLOWED_GROWTH_KIB = 4096,
};

struct question {
    char *requests[2]; /* plain and streamed */
    char *answer;
};

struct soak {
    int port;
    struct question questions[QUESTIONS];
    atomic_long started;
    long limit;
    atomic_int failures;
};

struct client {
    struct soak *soak;
    struct random random;
    pthread_t thread;
    const struct question *question;
    const char *request;
    struct call *call;
};

static int64_t up_to(struct client *client, int64_t most)
{
    return random_between(&client->random, 0, most);
}

static void dawdle(struct client *client, int64_t most_ns)
{
    clock_sleep_until(clock_now_ns() + up_to(client, most_ns));
}

static bool send_text(const struct client *client, const char *text)
{
    return call_write(client->call, text, strlen(text));
}

static bool send_request(const struct client *client, const char *path, const char *body)
{
    char *request = request_text(path, body);
    bool sent = send_text(client, request);
    free(request);
    return sent;
}

static bool has_right_answer(const struct client *client)
{
    return call_succeeded(client->call) &&
           text_equal(text_of(client->call), client->question->answer);
}

static bool gets_right_answer(struct client *client)
{
    return call_read_reply(client->call) && has_right_answer(client);
}

static bool asks(struct client *client)
{
    return send_text(client, client->request) && gets_right_answer(client);
}

static bool leaves_while_sending(struct client *client)
{
    int64_t length = up_to(client, (int64_t)strlen(client->request) - 1);
    return call_write(client->call, client->request, (size_t)length);
}

static bool sends_in_two_parts(struct client *client)
{
    size_t length = (size_t)up_to(client, (int64_t)strlen(client->request) - 1);
    bool sent = call_write(client->call, client->request, length);
    dawdle(client, 2 * NS_PER_MS);
    return sent && send_text(client, client->request + length) && gets_right_answer(client);
}

/* Depending on the load, this finds its request being parsed, queued, in prefill or decoding. */
static bool leaves_soon(struct client *client)
{
    bool sent = send_text(client, client->request);
    dawdle(client, NS_PER_MS * up_to(client, 10));
    return sent;
}

static bool leaves_mid_stream(struct client *client)
{
    bool sent = send_text(client, client->question->requests[1]) && call_read_head(client->call);
    for (int64_t chunks = up_to(client, 6); chunks > 0 && call_read_chunk(client->call);) {
        chunks--;
    }
    return sent;
}

static bool stops_sending_and_waits(struct client *client)
{
    bool sent = send_text(client, client->request) && shutdown(client->call->socket, SHUT_WR) == 0;
    /* The server may take that for leaving, but what it does send must be right. */
    return sent && (!call_read_reply(client->call) || has_right_answer(client));
}

static bool reads_slowly(struct client *client)
{
    bool sent = send_text(client, client->question->requests[1]) && call_read_head(client->call);
    dawdle(client, 30 * NS_PER_MS);
    return sent && call_read_reply(client->call) && has_right_answer(client);
}

/* Twenty logprobs a token soon fill the socket's buffers. */
static bool stalls_then_leaves(struct client *client)
{
    bool sent =
        send_request(client, "/v1/chat/completions",
                     "{\"messages\": [{\"role\": \"user\", \"content\": \"hello\"}], \"n\": 3,"
                     " \"stream\": true, \"logprobs\": true, \"top_logprobs\": 20}") &&
        call_read_head(client->call);
    dawdle(client, 60 * NS_PER_MS);
    return sent && client->call->status == 200;
}

static bool pipelines(struct client *client)
{
    char *both = text_format("%s%s", client->request, client->question->requests[1]);
    bool sent = send_text(client, both);
    free(both);
    return sent && gets_right_answer(client) && call_reuse(client->call) &&
           gets_right_answer(client);
}

static bool pipelines_then_leaves(struct client *client)
{
    return leaves_soon(client) && leaves_while_sending(client);
}

static bool errs_then_asks(struct client *client)
{
    static const char *const bodies[] = {
        "",
        "{\"prompt\": \"hello\"",
        "{\"prompt\": \"\xFF\"}",
        "{\"prompt\": []}",
        "{\"prompt\": [1, 99999999]}",
        "{\"prompt\": [[1], [-1]]}",
        "{\"prompt\": \"hello\", \"max_tokens\": -1}",
        "{\"prompt\": \"hello\", \"model\": \"another\"}",
        "{\"prompt\": \"hello\", \"stop\": [\"a\", 1], \"logit_bias\": {\"1\": 1}}",
    };
    return send_request(client, COMPLETIONS, bodies[up_to(client, COUNT_OF(bodies) - 1)]) &&
           call_read_reply(client->call) && client->call->status / 100 == 4 &&
           call_reuse(client->call) && asks(client);
}

/* Whatever a slip of one byte turns the request into, only the server's survival is judged. */
static bool garbles(struct client *client)
{
    size_t length = strlen(client->request);
    char *garbled = text_copy(client->request);
    garbled[up_to(client, (int64_t)length - 1)] = (char)up_to(client, UINT8_MAX);
    bool sent = call_write(client->call, garbled, length);
    free(garbled);
    dawdle(client, 2 * NS_PER_MS);
    return sent;
}

static bool uses_other_routes(struct client *client)
{
    static const char *const requests[][2] = {
        {"/health"},
        {"/metrics"},
        {"/tokenize", "{\"prompt\": \"hello\"}"},
        {"/v1/embeddings", "{\"input\": [\"hello\", \"water\"]}"},
        {"/v2/models/simulated/generate_stream", "{\"text_input\": \"hello\", \"max_tokens\": 9}"},
        {"/v1/chat/completions",
         "{\"messages\": [{\"role\": \"user\", \"content\": \"hello\"}], \"stream\": true,"
         " \"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\"}}],"
         " \"chat_template_kwargs\": {\"enable_thinking\": true}}"},
    };
    const char *const *request = requests[up_to(client, COUNT_OF(requests) - 1)];
    bool leaves = up_to(client, 2) == 0;
    return send_request(client, request[0], request[1]) &&
           (leaves || (call_read_reply(client->call) && client->call->status == 200));
}

#define TEMPER(act) #act, act

static const struct {
    const char *name;
    bool (*act)(struct client *client);
    int receive_bytes;
} tempers[] = {
    {TEMPER(asks)},
    {TEMPER(leaves_while_sending)},
    {TEMPER(sends_in_two_parts)},
    {TEMPER(leaves_soon)},
    {TEMPER(leaves_mid_stream)},
    {TEMPER(stops_sending_and_waits)},
    {TEMPER(reads_slowly), SMALL_WINDOW_BYTES},
    {TEMPER(stalls_then_leaves), SMALL_WINDOW_BYTES},
    {TEMPER(pipelines)},
    {TEMPER(pipelines_then_leaves)},
    {TEMPER(errs_then_asks)},
    {TEMPER(garbles)},
    {TEMPER(uses_other_routes)},
};

static void *keep_calling(void *context)
{
    struct client *client = context;
    struct soak *soak = client->soak;
    while (soak->failures == 0 && soak->started++ < soak->limit) {
        int64_t temper = up_to(client, COUNT_OF(tempers) - 1);
        client->question = &soak->questions[up_to(client, QUESTIONS - 1)];
        client->request = client->question->requests[up_to(client, 1)];
        client->call = call_connect(soak->port, tempers[temper].receive_bytes);
        if (!tempers[temper].act(client)) {
            soak->failures++;
            fprintf(stderr, "a client that %s got status %d and: %.2000s\n", tempers[temper].name,
                    client->call->status, buffer_text(&client->call->body));
        }
        call_free(client->call, up_to(client, 1) == 1);
    }
    return NULL;
}

static void run_clients(struct soak *soak, long requests, uint64_t seed)
{
    struct client clients[CLIENT_THREADS];
    soak->started = 0;
    soak->limit = requests;
    for (size_t index = 0; index < CLIENT_THREADS; index++) {
        struct client *client = &clients[index];
        *client = (struct client){soak, random_stream(random_hash(seed, index), "client")};
        assert_int_equal(pthread_create(&client->thread, NULL, keep_calling, client), 0);
    }
    for (size_t index = 0; index < CLIENT_THREADS; index++) {
        pthread_join(clients[index].thread, NULL);
    }
    assert_int_equal(soak->failures, 0);
}

/* The last prompt is padded past the size from which the server prepares one off its loop. */
static void prepare_question(struct question *question, int number,
                             const struct test_server *server)
{
    static const char *const extras[] = {"\"temperature\": 0", "\"seed\": 1, \"stop\": [\"水\"]",
                                         "\"seed\": 2, \"presence_penalty\": 1"};
    for (int streamed = 0; streamed < 2; streamed++) {
        char *body = text_format(
            "{\"prompt\": \"%0*d\", \"max_tokens\": %d, \"stream\": %s, %s}%*s",
            1 + number * number / 2, number, 1 + number * 7 % 64, streamed ? "true" : "false",
            extras[number % 3], number == QUESTIONS - 1 ? 100000 : 0, "");
        question->requests[streamed] = request_text(COMPLETIONS, body);
        if (!streamed) {
            struct call *call = post(server, COMPLETIONS, "%s", body);
            assert_true(call_succeeded(call));
            question->answer = text_copy(text_of(call));
            calls_close();
        }
        free(body);
    }
}

TEST(nothing_is_harmed_or_left_behind)
{
    const char *wanted = getenv("WEIR_SOAK_REQUESTS");
    long requests = wanted != NULL ? strtol(wanted, NULL, 10) : DEFAULT_REQUESTS;
    struct test_server server = test_server_start(SERVER_OPTIONS);
    int descriptors = server_descriptors(&server);
    struct soak soak = {.port = server.port};
    for (int number = 0; number < QUESTIONS; number++) {
        prepare_question(&soak.questions[number], number, &server);
    }
    long memory_kib[3];
    for (size_t part = 0; part < COUNT_OF(memory_kib); part++) {
        run_clients(&soak, howmany(requests, (long)COUNT_OF(memory_kib)), part);
        await_idle(&server);
        await_descriptors(&server, descriptors);
        memory_kib[part] = (long)(server_memory(&server, "RssAnon:") / KIB);
    }
    double preemptions = metric(&server, "vllm:num_preemptions_total");
    print_message("%ld requests, %.0f preemptions; memory %ld, %ld and %ld KiB\n", requests,
                  preemptions, memory_kib[0], memory_kib[1], memory_kib[2]);
    assert_true(preemptions > 0);
    /* Under AddressSanitizer freed memory is not reused, and leaks fail the server's exit instead.
     */
    assert_true(__asan_init != NULL || memory_kib[2] - memory_kib[0] < ALLOWED_GROWTH_KIB);
    stop_server(&server);
    for (int number = 0; number < QUESTIONS; number++) {
        free(soak.questions[number].requests[0]);
        free(soak.questions[number].requests[1]);
        free(soak.questions[number].answer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_is_harmed_or_left_behind)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
