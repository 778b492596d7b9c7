#include "conformance/catalogue.h"

#include "lib/base/text.h"

const struct rule rules[RULE_COUNT] = {
    [RULE_HANG_STREAMED] =
        {"hang/streamed", "a streamed request finishes",
         "the generation thread died after the headers were sent, or waits on a lock",
         .fails_on = "headers-then-silence,stall-mid-stream,pings-forever"},
    [RULE_HANG_PLAIN] = {"hang/plain", "a plain request finishes",
                         "a worker is deadlocked or dead, often in start-up across several GPUs",
                         .fails_on = "no-response"},
    [RULE_HANG_CONCURRENT] =
        {"hang/concurrent", "each of 2, 8 and 32 simultaneous requests finishes or is refused",
         "the engine is not woken when a request finishes, or requests share unlocked state",
         .fails_on = "second-request-hangs,concurrent-500,mute-after-n"},
    [RULE_HANG_SEQUENTIAL] = {"hang/sequential", "100 requests in a row finish",
                              "each request leaks a slot, a session or a descriptor",
                              .fails_on = "wedge-after-n"},
    [RULE_HANG_AFTER_REFUSAL] = {"hang/after-refusal",
                                 "a bad request is answered, and leaves the server alive",
                                 "an error path keeps a lock, the exception ends the engine's "
                                 "loop, or a prompt that can never fit waits for room",
                                 .fails_on = "bad-request-wedges"},
    [RULE_HANG_HEALTH] =
        {"hang/health", "/health answers within a second while the server generates",
         "the model runs on the HTTP server's event loop, or /health waits for a free slot",
         .warns_on = "unhealthy-when-busy"},
    [RULE_HANG_SLOW_READER] =
        {"hang/slow-reader", "a client that stops reading delays nobody else",
         "the engine's loop writes to sockets itself, or to a bounded queue that blocks",
         .fails_on = "slow-reader-blocks"},
    [RULE_HANG_KV_PRESSURE] =
        {"hang/kv-pressure", "long requests that overflow the KV cache finish or are refused",
         "batches are sized in requests and not in tokens, or nothing is ever preempted",
         .fails_on = "kv-deadlock,long-batch-oom"},
    [RULE_ORDER_ALONE] =
        {"order/alone", "the deltas of a stream, joined, equal the plain answer",
         "deltas are cut from the text by a wrong offset, or the last is not flushed",
         .fails_on = "swap,drop,duplicate,lose-tail"},
    [RULE_ORDER_UNDER_LOAD] =
        {"order/under-load", "no text is lost, doubled or swapped while other streams run",
         "chunks are sent from several threads or tasks, with nothing to keep their order",
         .fails_on = "swap-under-load,swap-prompts"},
    [RULE_ORDER_SLOW_READER] =
        {"order/slow-reader", "no text is lost, doubled or swapped when the client reads slowly",
         "a full queue drops or overwrites chunks, or a short write is not continued",
         .fails_on = "drop:at=100"},
    [RULE_ORDER_EVENTS] = {"order/events",
                           "text comes before its finish, and nothing comes after the end",
                           "held-back text is flushed after the finish instead of before it",
                           .fails_on = "text-after-finish"},
    [RULE_ORDER_NUMBERING] =
        {"order/numbering", "events, items and blocks are numbered from 0, without gaps or repeats",
         "the counter is left out, or is advanced in several places",
         .fails_on = "event-numbering"},
    [RULE_ORDER_LIFECYCLE] =
        {"order/lifecycle", "each item, part and block is opened, filled and closed, in that order",
         "the encoder does not keep track of what is open", .fails_on = "part-lifecycle"},
    [RULE_ORDER_FINAL_TEXT] =
        {"order/final-text",
         "the deltas of a stream, joined, equal the text that its last events repeat",
         "the final text is decoded again from the tokens, or a delta is held back and never sent",
         .fails_on = "final-text-differs"},
    [RULE_ORDER_ISOLATION] =
        {"order/isolation", "no request gets another's text",
         "tokens are routed by position in the batch, or requests share a streamer or an id",
         .fails_on = "cross-talk"},
    [RULE_ORDER_INDICES] =
        {"order/indices",
         "indices are right for n > 1, prompt arrays and embeddings, alone and in company",
         "the index is a constant, or follows the order in which results finish",
         .fails_on = "wrong-index"},
    [RULE_STREAM_INCREMENTAL] =
        {"stream/incremental", "tokens arrive as they are made",
         "a proxy or a compressor buffers the body, or a wrapper collects the answer first",
         .fails_on = "single-event,buffer-all,buffer-blocks"},
    [RULE_STREAM_FRAMING] =
        {"stream/framing",
         "a stream is server-sent events, with the content type text/event-stream",
         "the framework's default content type was left in place",
         .fails_on = "wrong-content-type"},
    [RULE_STREAM_JSON] = {"stream/json", "the data of every event is valid JSON",
                          "text is pasted into JSON without escaping", .fails_on = "bad-json"},
    [RULE_STREAM_CHARACTERS] =
        {"stream/characters", "a character that spans several tokens arrives whole, as valid UTF-8",
         "each token is decoded by itself, instead of holding back an unfinished character",
         .fails_on = "split-utf8"},
    [RULE_STREAM_ENDING] = {"stream/ending", "a stream ends as its API says, and never just stops",
                            "an exception ended the generator, or a proxy timed out",
                            .fails_on = "truncate,reset-mid-stream", .warns_on = "no-done"},
    [RULE_STREAM_NO_ERROR] =
        {"stream/no-error", "a valid request under no pressure gets no error event",
         "generation failed after the headers were sent; the server's log has the cause",
         .fails_on = "error-mid-stream"},
    [RULE_HANG_BODY_ENDS] = {"hang/body-ends", "the body ends after the last event",
                             "the handler never returns, or the last HTTP chunk is never written",
                             .fails_on = "never-closes"},
    [RULE_DETERMINISM_GREEDY] =
        {"determinism/greedy", "a greedy answer is the same alone and in a batch",
         "kernels add in an order that depends on the batch; if answers get worse, padding",
         .warns_on = "batch-dependent"},
    [RULE_DETERMINISM_SEEDED] =
        {"determinism/seeded", "a seeded answer is the same alone and in a batch",
         "kernels depend on the batch, or its requests draw from one random generator",
         .warns_on = "batch-dependent"},
    [RULE_ANSWER_TEMPLATE] =
        {"answer/template", "a prompt has as many tokens as on the reference",
         "another chat template or system prompt, a doubled start token, or another tokenizer",
         "wrong-template"},
    [RULE_ANSWER_ALONE] =
        {"answer/alone", "a greedy answer takes the reference's first choice, but for near ties",
         "quantised weights or KV cache, a wrong RoPE setting or chat template, a penalty that is "
         "on by default, or another model",
         "wrong-tokens"},
    [RULE_ANSWER_UNDER_LOAD] =
        {"answer/under-load", "answers agree with the reference under load too",
         "padding or a mask that is wrong in a batch, or requests that share a slot's state",
         "wrong-tokens-under-load"},
    [RULE_ANSWER_CACHE_HIT] = {"answer/cache-hit",
                               "answers agree with the reference when the prompt was cached",
                               "cached blocks are stale, shifted, or kept at a lower precision",
                               "wrong-tokens-on-cache-hit"},
    [RULE_ANSWER_LONG_PROMPT] =
        {"answer/long-prompt",
         "a long prompt is read whole, and its answer agrees with the reference",
         "the context is smaller than the model's and prompts are cut, or RoPE scaling is wrong",
         "cut-prompt:size=1000,wrong-tokens-long-prompt:size=1000"},
    [RULE_API_SHAPE] =
        {"api/shape",
         "chunks and plain replies have the API's shape, and hold the assistant's answer",
         "the server speaks another dialect, or puts the text in a member that no client reads",
         .fails_on = "echo-user-choice"},
    [RULE_API_DELTA_KIND] = {"api/delta-kind",
                             "each delta is of the kind that its item or block holds",
                             "a change from reasoning to text or to a tool call opens no new block",
                             .fails_on = "delta-kind"},
    [RULE_API_TOKEN_CAPS] =
        {"api/token-caps", "no answer exceeds its token cap",
         "the cap is not passed on to the engine, or only one of its two names is read",
         .fails_on = "ignore-max-tokens"},
    [RULE_API_FINISH_REASON] = {"api/finish-reason", "an answer that is cut at its cap says so",
                                "the finish reason is a constant",
                                .fails_on = "wrong-finish-reason"},
    [RULE_API_USAGE] = {"api/usage", "usage adds up, and is the same streamed and plain",
                        "the stream counts chunks or characters, or leaves out the prompt",
                        .fails_on = "wrong-usage"},
    [RULE_API_ERRORS] =
        {"api/errors",
         "a request that is not served gets a 4xx or 503, with an error that can be read",
         "an exception escapes the handler, or input is checked after the headers are sent",
         .fails_on = "unreadable-error"},
    [RULE_API_EMBEDDINGS] =
        {"api/embeddings", "embeddings work singly, batched and as base64",
         "the tokenizer has no pad token, or the route was never tried with this model",
         .fails_on = "embeddings-500"},
    [RULE_API_STOP] = {"api/stop",
                       "a stop string across chunks is withheld, and a near miss is released",
                       "text is sent before it is known not to begin a stop string, held text is "
                       "not flushed at the end, or `stop` is not applied",
                       .fails_on = "leak-stop"},
    [RULE_API_TOOL_CALLS] =
        {"api/tool-calls", "tool-call deltas reassemble into whole calls",
         "every call is sent with index 0, or the parser drops a piece of the arguments",
         .fails_on = "tool-index-zero"},
    [RULE_API_REASONING] =
        {"api/reasoning",
         "reasoning is kept apart from the content in a stream, as in a plain reply",
         "the reasoning parser is only applied to whole replies",
         .fails_on = "reasoning-in-content"},
    [RULE_CONNECTION_AFTER_STREAM] =
        {"connection/after-stream",
         "a connection can be reused after a stream, or says that it will close",
         "the streaming handler closes the socket, though its headers offered keep-alive",
         .fails_on = "close-after-stream"},
    [RULE_CONNECTION_AFTER_REFUSAL] =
        {"connection/after-refusal",
         "a connection can be reused after a refused POST, or says that it will close",
         "the refused body is left unread, and is taken for the start of the next request",
         .fails_on = "unread-body"},
    [RULE_OVERLOAD_BURST] =
        {"overload/burst", "a burst is served, or refused with 429 or 503, and the server recovers",
         "a full queue or pool raises an exception that nothing turns into a 429",
         .fails_on = "overload-500,overload-drops"},
    [RULE_DISCONNECT_DECODE] =
        {"disconnect/decode",
         "a client that leaves in mid-answer harms no other request, nor the server",
         "a failed write is not handled, the abort frees what the running batch still uses, or the "
         "dropped request's tokens stay in a shared queue",
         .fails_on = "crash-on-disconnect,wedge-on-disconnect,kills-bystander,stale-tokens"},
    [RULE_DISCONNECT_PREFILL] =
        {"disconnect/prefill",
         "a client that leaves before its first token harms no other request, nor the server",
         "the abort assumes that the request has begun to generate",
         .fails_on = "crash-on-disconnect"},
    [RULE_DISCONNECT_QUEUED] =
        {"disconnect/queued",
         "a client that leaves the queue harms no other request, nor the server",
         "the abort assumes that the request is running, or skips waking the next in line",
         .fails_on = "wedge-on-disconnect"},
    [RULE_DISCONNECT_AT_THE_END] =
        {"disconnect/at-the-end",
         "a client that leaves as its answer ends harms no other request, nor the server",
         "the request is released twice: once for its finish, and once for the abort",
         .fails_on = "crash-at-end"},
    [RULE_DISCONNECT_CAPACITY] =
        {"disconnect/capacity", "capacity is whole after a storm of drops",
         "a slot, a semaphore or KV pages are released only on the normal path",
         .fails_on = "leak-slot"},
    [RULE_DISCONNECT_ABORT_STREAMED] =
        {"disconnect/abort-streamed", "generation stops when a streaming client leaves",
         "generation runs in a thread or task that is not told about the disconnect",
         .fails_on = "ignore-disconnect"},
    [RULE_DISCONNECT_ABORT_PLAIN] =
        {"disconnect/abort-plain", "generation stops when the client of a plain request leaves",
         "a disconnect is only noticed when a write fails, and a plain reply writes last",
         .warns_on = "ignore-disconnect"},
    [RULE_DISCONNECT_ABORT_QUEUED] = {"disconnect/abort-queued",
                                      "a request whose client left the queue is not served",
                                      "nothing watches the connection until the request is running",
                                      .warns_on = "ignore-queued-disconnect"},
    [RULE_DISCONNECT_SOAK] = {"disconnect/soak",
                              "a long mix of load, drops and bad requests does no harm",
                              "a rare race, or a slow leak", .fails_on = "crash-on-disconnect"},
    [RULE_HANG_UNCAPPED] =
        {"hang/uncapped", "a long request with no token cap and an unknown member keeps advancing",
         "the answer outgrew the KV cache, and the scheduler waits for room that never comes",
         .fails_on = "kv-deadlock:size=2000"},
    [RULE_GATEWAY_BYTES] = {"gateway/bytes",
                            "text survives splits at any offset, CRLF and comments",
                            "the gateway parses each read as a whole event, or rewrites the body",
                            .fails_on = "sub_filter"},
    [RULE_GATEWAY_DELAY] =
        {"gateway/delay", "each token is passed on as it comes",
         "response buffering or compression is on; in nginx, set proxy_buffering off",
         .fails_on = "proxy_buffering"},
    [RULE_GATEWAY_DROP] =
        {"gateway/drop", "a client's drop reaches the upstream",
         "the gateway does not watch the client's connection; see proxy_ignore_client_abort",
         .fails_on = "proxy_ignore_client_abort"},
    [RULE_GATEWAY_SILENCE] =
        {"gateway/silence", "a request survives a long silence, before or between tokens",
         "a read or idle timeout is too short; in nginx, raise proxy_read_timeout",
         .fails_on = "proxy_read_timeout"},
    [RULE_GATEWAY_FAILURES] =
        {"gateway/failures", "an upstream reset or error is not dressed up as success",
         "the gateway writes a finish or [DONE] of its own, whatever ended the stream",
         .fails_on = "proxy_intercept_errors"},
    [RULE_GATEWAY_ONCE] = {"gateway/once", "no request is sent upstream twice",
                           "retries are on for POST, so an answer may be made and paid for twice",
                           .fails_on = "proxy_next_upstream"},
    [RULE_EXPLORE_IDLE] =
        {"explore/idle", "the first request after a long rest is served",
         "the engine sleeps without a way to be woken, or a timer frees what is still needed",
         .fails_on = "idle-death:delay=1s"},
    [RULE_EXPLORE_SURVIVES] = {"explore/survives",
                               "no request, valid or not, crashes or wedges the server",
                               "an exception in the engine's loop, from input that was not checked "
                               "or a batch of unlike requests",
                               .fails_on = "option-crashes,mixed-batch-wedges"},
    [RULE_EXPLORE_REPLIES] =
        {"explore/replies", "every reply is whole and well formed, or is a 4xx",
         "a member is used before it is checked, or a path that few requests take was never run",
         .fails_on = "option-500,null-refused", .warns_on = "empty-refused"},
    [RULE_EXPLORE_BYSTANDERS] =
        {"explore/bystanders", "no request harms or changes another, beside it or after it",
         "one request's settings are applied to a whole batch, or outlive it in a slot",
         .fails_on = "neighbour-derails,wrong-tokens-under-load"},
    [RULE_EXPLORE_TWINS] = {"explore/twins", "a stream equals its plain twin in every member",
                            "streams and plain replies are put together by different code",
                            .fails_on = "stream-loses-logprobs,end-token-in-stream"},
    [RULE_EXPLORE_OPTIONS] =
        {"explore/options", "an option that is accepted is honoured, and changes nothing else",
         "the option is not passed on, or a value such as 0 is taken for its absence",
         .fails_on = "option-derails,option-collapses,seeds-alike", .warns_on = "option-ignored"},
    [RULE_EXPLORE_REPEATS] = {"explore/repeats",
                              "a first answer equals its repeats, up to near ties",
                              "a prompt cache restores the wrong state, or the wrong positions",
                              .fails_on = "wrong-tokens-on-cache-hit"},
    [RULE_EXPLORE_PACE] =
        {"explore/pace",
         "the server stays as fast as at the start, and no request holds up another",
         "each request leaves something behind that every later step walks, or a long prompt or a "
         "grammar is worked through in one step",
         .fails_on = "ever-slower", .warns_on = "option-stalls"},
};

enum rule_id rule_of_finding(enum finding finding)
{
    enum rule_id rule = 0;
    while (rule < RULE_COUNT && !text_equal(rules[rule].id, finding_rules[finding].id)) {
        rule++;
    }
    return rule;
}
