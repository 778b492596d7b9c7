/* Picks the subcommand. */
#include "cli/commands.h"
#include "lib/base/console.h"
#include "lib/client/target/target_redact.h"

#include <curl/curl.h>
#include <signal.h>

static const struct {
    const char *name;
    enum status (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"check", command_check, "Does a server stream correctly, under load and when clients leave?"},
    {"replay", command_replay, "Run the scenario of a failure again"},
    {"bench", command_bench, "Measure throughput and latency, validating every stream"},
    {"plan", command_plan, "Find the highest load that meets an SLO"},
    {"compare", command_compare, "Tell whether new results are worse than old ones"},
    {"report", command_report, "Render saved results, and merge the shards of a run"},
    {"lint", command_lint, "Judge a recorded stream"},
    {"serve", command_serve, "Run the reference server: a model, or the simulator"},
};

static void print_help(FILE *stream)
{
    fputs("Example: weir check localhost:8000\n\n"
          "Usage: weir COMMAND [OPTION...]\n"
          "Load testing and conformance checks for streaming LLM servers.\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    }
    fputs("\nweir COMMAND --help lists its options, and weir --version prints the version.\n"
          "With no server at hand, try: weir check --demo\n\n"
          "Exit codes:\n"
          "  0  passed\n"
          "  1  the target failed\n"
          "  2  wrong usage, or unreadable input\n"
          "  3  no verdict: unreachable, interrupted, or the harness was the bottleneck\n",
          stream);
}

static enum status run_command(int argc, char **argv)
{
    const char *names[COUNT_OF(commands)];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equal(argv[0], commands[i].name)) {
            return commands[i].run(argc, argv);
        }
        names[i] = commands[i].name;
    }
    const char *nearest = text_nearest(argv[0], names, COUNT_OF(names));
    if (nearest != NULL) {
        console_error("there is no command '%s'; did you mean '%s'?", argv[0], nearest);
    } else {
        console_error("there is no command '%s'; weir --help lists them", argv[0]);
    }
    return STATUS_USAGE;
}

/* Downloads honour the proxy variables, and a recording or an old result may hold the key. */
static void hide_secrets_of_environment(void)
{
    static const char *const keys[] = {"WEIR_API_KEY", "HF_TOKEN"};
    static const char *const urls[] = {"http_proxy", "https_proxy", "HTTPS_PROXY",
                                       "all_proxy",  "ALL_PROXY",   "HF_ENDPOINT"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        target_hide_secrets(&(struct target){.api_key = getenv(keys[i])});
    }
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        target_hide_secrets(&(struct target){.proxy = getenv(urls[i])});
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    if (text_equal(argv[1], "help") && argc > 2) {
        static char help_option[] = "--help";
        return (int)run_command(2, (char *[]){argv[2], help_option, NULL});
    }
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help")) {
        print_help(stdout);
        return STATUS_PASSED;
    }
    if (text_equal(argv[1], "--version")) {
        puts("weir " WEIR_VERSION);
        return STATUS_PASSED;
    }
    signal(SIGPIPE, SIG_IGN);
    hide_secrets_of_environment();
    curl_global_init(CURL_GLOBAL_DEFAULT);
    enum status status = run_command(argc - 1, argv + 1);
    curl_global_cleanup();
    return (int)status;
}
