/* weir serve */
#include "cli/commands.h"
#include "cli/options.h"
#include "lib/base/console.h"
#include "lib/base/units.h"
#include "lib/hub/hub.h"
#include "server/api/request_memory.h"
#include "server/engine/drafter.h"
#include "server/server.h"

#include <unistd.h>

#define SIMULATOR_NAME "simulated"

enum {
    DEFAULT_PORT = 8000,
    MAX_REPLICAS = 64,
    MAX_THREADS = 1024,
    MAX_SEQUENCES = 1 << 20,
    MAX_STEP_TOKENS = 1 << 20,
    MAX_TOKENS = 1 << 30,
    MAX_REQUEST_MEMORY_MIB = 1 << 24,
    MIN_CONTEXT = 2,
};

struct serve_options {
    struct text_list models; /* from --model and the arguments; one at most is valid */
    const char *host;
    int32_t port;
    enum device device;
    struct gpu_list gpus;
    bool no_prefix_cache;
    bool no_graphs;
    struct server_settings server;
    struct model_settings model;
    struct sim_settings sim;
    struct faults *faults;
    bool allow_fault_header;
    bool list_faults;
    bool list_oddities;
};

static const struct command_help help = {
    "serve",
    "[MODEL]",
    "weir serve HuggingFaceTB/SmolLM2-135M-Instruct",
    "Run the reference server. MODEL is a Hugging Face folder or hub name; with none, a simulated "
    "model answers.",
};

static const char *const simulator_options[] = {"ttft", "itl", "prefill-token-time",
                                                "decode-sequence-time"};
static const char *const model_options[] = {"device", "random-weights", "quantize", "no-graphs"};

static bool parse_device(const char *text, void *value, struct error *error)
{
    static const char *const names[] = {
        [DEVICE_AUTO] = "auto", [DEVICE_CUDA] = "cuda", [DEVICE_CPU] = "cpu"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(text, names[i])) {
            *(enum device *)value = (enum device)i;
            return true;
        }
    }
    return error_set(error, "'%s' is not auto, cuda or cpu", text);
}

static bool parse_quantize(const char *text, void *value, struct error *error)
{
    int32_t *bits = value;
    *bits = text_equal(text, "int8") ? 8 : text_equal(text, "int4") ? 4 : 0;
    return *bits != 0 || error_set(error, "'%s' is not int8 or int4", text);
}

static bool parse_gpus(const char *text, void *value, struct error *error)
{
    struct gpu_list *gpus = value;
    struct text_list words = {0};
    text_list_split(&words, text, ',');
    bool valid = (words.count > 0 && words.count <= MAX_REPLICAS) ||
                 error_set(error, "give 1 to %d GPU numbers, such as 0,1", MAX_REPLICAS);
    gpus->count = 0;
    for (size_t i = 0; valid && i < words.count; i++) {
        int64_t gpu = 0;
        valid = units_parse_integer(words.items[i], 0, INT32_MAX, &gpu, error);
        *ARRAY_ADD(gpus) = (int32_t)gpu;
    }
    text_list_free(&words);
    return valid;
}

static bool parse_fault(const char *text, void *faults, struct error *error)
{
    return faults_add(faults, FAMILY_FAULTS, text, error);
}

static bool parse_oddity(const char *text, void *faults, struct error *error)
{
    return faults_add(faults, FAMILY_ODDITIES, text, error);
}

static void declare_service(struct options *options, struct serve_options *serve)
{
    struct server_settings *server = &serve->server;
    options_heading(options, "Service");
    options_text(options, "host", "ADDRESS", &serve->host, "Listen here");
    options_int32(options, "port", 0, UINT16_MAX, &serve->port,
                  "Listen on this port; 0 takes a free one");
    options_text(options, "served-model-name", "NAME", &server->model_name,
                 "What clients call the model (default MODEL, or " SIMULATOR_NAME ")");
    options_text(options, "api-key", "KEY", &server->api.key,
                 "Require this key, as a bearer or in x-api-key, on every route but health");
    options_flag(options, "quiet", &server->api.quiet, "Do not log requests");
    options_int32(options, "max-queue", 0, MAX_SEQUENCES, &server->api.max_queue,
                  "Hold this many sequences beyond --max-running, then answer 429");
    options_int32(options, "request-memory", MIN_REQUEST_MEMORY_MIB, MAX_REQUEST_MEMORY_MIB,
                  &server->api.request_memory_mib,
                  "MiB that all requests together may hold, then answer 429 (default 2048, or a "
                  "quarter of the available memory if that is less)");
    options_int32(options, "max-connections", 1, MAX_SEQUENCES, &server->limits.max_connections,
                  "Answer 503 beyond this many connections");
    options_duration(options, "idle-timeout", &server->limits.idle_timeout_ns,
                     "Close a connection that is idle, or still sending its request, after this "
                     "long");
    options_duration(options, "write-timeout", &server->limits.write_timeout_ns,
                     "Drop a client that reads nothing for this long");
    options_duration(options, "health-timeout", &server->api.health_timeout_ns,
                     "Fail /health when the engine has work and finishes no step for this long");
    options_duration(options, "drain-timeout", &server->drain_timeout_ns,
                     "On SIGTERM, let open requests run for this long");
}

static void declare_engine(struct options *options, struct serve_options *serve)
{
    struct model_settings *model = &serve->model;
    options_heading(options, "Engine");
    options_texts(options, "model", "MODEL", &serve->models, "The same as the argument");
    options_custom_once(options, "device", "KIND", parse_device, &serve->device,
                        "auto, cuda or cpu (default auto)");
    options_custom_once(options, "gpus", "LIST", parse_gpus, &serve->gpus,
                        "Run a replica on each, as in 0,1; the simulator runs one for each entry");
    options_int32(options, "threads", 1, MAX_THREADS, &model->threads,
                  "Threads for a model on the CPU (default: one for each core)");
    options_flag(options, "random-weights", &model->random_weights,
                 "Make up the weights; MODEL then needs only config.json");
    options_custom_once(options, "quantize", "KIND", parse_quantize, &model->quantise_bits,
                        "Quantise the weights while they load: int8 or int4");
    options_int32(options, "kv-tokens", KV_PAGE_TOKENS, MAX_TOKENS, &model->kv_tokens,
                  "Size of each replica's KV cache (default: by device)");
    options_int32(options, "max-running", 1, MAX_SEQUENCES, &model->max_running,
                  "Sequences that a replica runs at once (default: by device)");
    options_int32(options, "max-context", MIN_CONTEXT, MAX_TOKENS, &model->max_context,
                  "Most tokens of prompt and answer together (default: the model's)");
    options_int32(options, "max-step-tokens", 1, MAX_STEP_TOKENS, &model->max_step_tokens,
                  "Most tokens in one step; longer prompts go in chunks (default: by device)");
    options_flag(options, "no-prefix-cache", &serve->no_prefix_cache,
                 "Compute every prompt afresh");
    options_int32(options, "speculate", 0, MAX_DRAFTED, &serve->server.max_drafted,
                  "Guess up to this many tokens a step from the text so far, which changes no "
                  "answer; 0 is off (default 6, and 0 for the simulator)");
    options_flag(options, "no-graphs", &serve->no_graphs, "Do not use CUDA graphs");

    options_heading(options, "Simulator");
    options_duration(options, "ttft", &serve->sim.ttft_ns,
                     "Time to the first token of a lone short request");
    options_duration(options, "itl", &serve->sim.itl_ns, "Time between a lone request's tokens");
    options_duration(options, "prefill-token-time", &serve->sim.prefill_token_ns,
                     "Added to a step for each prompt token in it");
    options_duration(options, "decode-sequence-time", &serve->sim.decode_sequence_ns,
                     "Added to a step for each sequence after the first");
}

static void declare_faults(struct options *options, struct serve_options *serve)
{
    options_heading(options, "Faults");
    options_custom(options, "fault", "NAME[:KEY=VALUE,...]", parse_fault, serve->faults,
                   "Act out a failure, as in stall-mid-stream:probability=10%,at=5; repeatable");
    options_custom(options, "oddity", "NAME[:KEY=VALUE,...]", parse_oddity, serve->faults,
                   "Act out a legal oddity; repeatable");
    options_flag(
        options, "allow-fault-header", &serve->allow_fault_header,
        "Let a request pick either with X-Weir-Fault; any client can then stop the server");
    options_flag(options, "list-faults", &serve->list_faults, "Explain each fault, and exit");
    options_flag(options, "list-oddities", &serve->list_oddities, "Explain each oddity, and exit");
}

static const char *first_given(const struct options *options, const char *const *names,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (options_given(options, names[i])) {
            return names[i];
        }
    }
    return NULL;
}

static bool check_usage(const struct options *options, const struct serve_options *serve,
                        struct error *error)
{
    const struct text_list *models = &serve->models;
    const struct server_settings *server = &serve->server;
    const char *for_model = first_given(options, model_options, COUNT_OF(model_options));
    const char *for_simulator =
        first_given(options, simulator_options, COUNT_OF(simulator_options));
    if (models->count > 1) {
        return error_set(error, "serve takes one MODEL, but got '%s' too", models->items[1]);
    }
    if (models->count == 0 && for_model != NULL) {
        return error_set(error, "--%s needs a MODEL; without one the simulator runs", for_model);
    }
    if (models->count == 1 && for_simulator != NULL) {
        return error_set(error, "--%s is for the simulator, which takes no MODEL", for_simulator);
    }
    if (text_equal(server->api.key, "") || text_equal(server->model_name, "")) {
        return error_set(error, "--%s is empty; is a variable unset?",
                         text_equal(server->api.key, "") ? "api-key" : "served-model-name");
    }
    if (server->limits.idle_timeout_ns == 0 || server->limits.write_timeout_ns == 0 ||
        server->api.health_timeout_ns == 0) {
        return error_set(error, "--idle-timeout, --write-timeout and --health-timeout cannot be 0");
    }
    return true;
}

static void simulate(const struct serve_options *serve, struct replicas *replicas)
{
    const struct model_settings *given = &serve->model;
    struct sim_settings sim = serve->sim;
    sim.kv_tokens = given->kv_tokens > 0 ? given->kv_tokens : sim.kv_tokens;
    sim.max_running = given->max_running > 0 ? given->max_running : sim.max_running;
    sim.max_step_tokens = given->max_step_tokens > 0 ? given->max_step_tokens : sim.max_step_tokens;
    replicas_simulate(replicas, &sim, given->max_context, &serve->gpus);
}

static bool load(const struct serve_options *serve, const char *model, struct replicas *replicas,
                 struct error *error)
{
    struct model_settings settings = serve->model;
    settings.use_graphs = !serve->no_graphs;
    if (!replicas_choose_device(&settings, serve->device, &serve->gpus, error)) {
        return false;
    }
    /* A model that is not supported is refused before its weights are downloaded. */
    char *folder = hub_fetch(model, HUB_CONFIG, error);
    settings.folder = folder;
    bool loaded = folder != NULL && replicas_load_card(replicas, &settings, error);
    if (loaded && !settings.random_weights) {
        free(folder);
        folder = hub_fetch(model, HUB_WEIGHTS, error);
        settings.folder = folder;
    }
    loaded =
        loaded && folder != NULL && replicas_load_weights(replicas, &settings, &serve->gpus, error);
    free(folder);
    return loaded;
}

/* The port is taken first, so that a busy one does not cost a download and a load. */
static enum status run(struct serve_options *serve, const char *model)
{
    struct error error;
    int socket = http_bind(serve->host, serve->port, &error);
    if (socket < 0) {
        console_error("%s", error.message);
        return STATUS_USAGE;
    }
    struct server_settings *server = &serve->server;
    server->prefix_cache = !serve->no_prefix_cache;
    if (server->model_name == NULL) {
        server->model_name = model != NULL ? model : SIMULATOR_NAME;
    }
    if (serve->allow_fault_header) {
        faults_allow_header(serve->faults);
    }
    struct replicas replicas = {0};
    enum status status = STATUS_USAGE;
    if (model == NULL) {
        simulate(serve, &replicas);
    }
    if (model == NULL || load(serve, model, &replicas, &error)) {
        status = server_run(server, socket, &replicas, serve->faults);
    } else {
        console_error("%s", error.message);
        close(socket);
    }
    replicas_free(&replicas);
    return status;
}

static enum status act(const struct options *options, struct serve_options *serve)
{
    const struct text_list *arguments = options_arguments(options);
    struct error error;
    if (serve->list_faults) {
        faults_list(FAMILY_FAULTS, stdout);
    }
    if (serve->list_oddities) {
        faults_list(FAMILY_ODDITIES, stdout);
    }
    if (serve->list_faults || serve->list_oddities) {
        return STATUS_PASSED;
    }
    for (size_t i = 0; i < arguments->count; i++) {
        text_list_add(&serve->models, "%s", arguments->items[i]);
    }
    if (!check_usage(options, serve, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    /* The simulator's timing is a promise: one token for each --itl. */
    if (serve->models.count == 0 && !options_given(options, "speculate")) {
        serve->server.max_drafted = 0;
    }
    return run(serve, serve->models.count > 0 ? serve->models.items[0] : NULL);
}

enum status command_serve(int argc, char **argv)
{
    struct serve_options serve = {
        .host = "127.0.0.1",
        .port = DEFAULT_PORT,
        .server = server_defaults,
        .sim = sim_defaults,
        .faults = faults_create(),
    };
    struct options *options = options_create(&help);
    declare_service(options, &serve);
    declare_engine(options, &serve);
    declare_faults(options, &serve);
    enum status status = STATUS_USAGE;
    if (options_parse(options, argc, argv, &status)) {
        status = act(options, &serve);
    }
    options_destroy(options);
    faults_destroy(serve.faults);
    text_list_free(&serve.models);
    free(serve.gpus.items);
    return status;
}
