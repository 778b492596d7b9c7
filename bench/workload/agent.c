#include "bench/workload/agent.h"

#include "lib/base/random.h"

#define ONE_STRING(name)                           \
    "{\"type\":\"object\",\"properties\":{\"" name \
    "\":{\"type\":\"string\"}},\"required\":[\"" name "\"]}"

const struct request_tool agent_tools[AGENT_TOOL_COUNT] = {
    {"search", "Find documents that match a query.", ONE_STRING("query")},
    {"read_file", "Read a file.", ONE_STRING("path")},
    {"run_tests", "Run the tests in a folder.", ONE_STRING("folder")},
};

struct request_call agent_make_up_call(uint64_t seed, char *id)
{
    static const char *const arguments[AGENT_TOOL_COUNT] = {
        "{\"query\":\"water level\"}", "{\"path\":\"notes.txt\"}", "{\"folder\":\"tests\"}"};
    struct random random = {seed};
    for (int i = 0; i < AGENT_CALL_ID_LENGTH; i++) {
        id[i] = (char)random_between(&random, 'a', 'z');
    }
    id[AGENT_CALL_ID_LENGTH] = '\0';
    int64_t tool = random_between(&random, 0, AGENT_TOOL_COUNT - 1);
    return (struct request_call){id, agent_tools[tool].name, arguments[tool]};
}
