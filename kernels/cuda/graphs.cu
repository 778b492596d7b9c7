/* Records graphs for each padded batch size: one for any step, and before it one that leaves out
 * the merge of splits, for steps whose sequences are all short. Host code only. */
#include "kernels/cuda/graphs.cuh"

#include <algorithm>

/* A larger step takes the device longer than the host needs to queue the next one. */
constexpr int MAX_GRAPH_ROWS = 512;

/* A relaxed capture forbids nothing to other back ends, and lets the driver load a kernel. */
static cudaGraphExec_t record(struct gpu *gpu, const struct pass *pass, const step_extent &extent)
{
    if (!gpu_check(gpu, cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeRelaxed),
                   "starting a graph")) {
        return NULL;
    }
    pass_launch(gpu, pass, extent);
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    if (gpu_check(gpu, cudaStreamEndCapture(gpu->stream, &graph), "recording a graph") &&
        gpu_check(gpu, cudaGraphInstantiate(&executable, graph, 0), "building a graph")) {
        gpu_check(gpu, cudaGraphUpload(executable, gpu->stream), "uploading a graph");
    }
    if (graph != NULL) {
        cudaGraphDestroy(graph);
    }
    return executable;
}

void graphs_record(struct gpu *gpu, decode_graphs *graphs, const struct pass *pass,
                   const struct staging *staging)
{
    const struct backend_settings &settings = staging->settings;
    int guessing_rows = std::min((int)max_step_results(&settings), STREAM_MAX_ROWS);
    int most = std::min({std::max(settings.max_step_spans, guessing_rows), settings.max_step_tokens,
                         MAX_GRAPH_ROWS});
    int rows = 0;
    while (rows < most && !gpu->failed) {
        rows = padded_rows(rows + 1);
        for (int row_splits : {1, std::max(2, howmany(settings.max_context, SPLIT_KEYS))}) {
            decode_round round = {0, rows, 0, rows * row_splits};
            cudaGraphExec_t executable = record(gpu, pass, {{rows, 0, rows, 0}, {round}});
            if (executable != NULL) {
                graphs->push_back({rows, round_merges(round), executable});
            }
        }
    }
}

void graphs_destroy(decode_graphs *graphs)
{
    for (const decode_graph &graph : *graphs) {
        cudaGraphExecDestroy(graph.executable);
    }
}

bool graphs_launch(struct gpu *gpu, const decode_graphs *graphs, const step_extent &extent)
{
    const step_counts &counts = extent.counts;
    if (counts.prefill_tiles > 0 || counts.samples != counts.rows || extent.rounds.size() != 1) {
        return false;
    }
    for (const decode_graph &graph : *graphs) {
        if (graph.rows >= counts.rows && graph.merges == round_merges(extent.rounds[0])) {
            gpu_check(gpu, cudaGraphLaunch(graph.executable, gpu->stream), "launching a graph");
            return true;
        }
    }
    return false;
}
