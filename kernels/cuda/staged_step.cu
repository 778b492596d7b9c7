/* Turns a step's spans into the lists of work that the kernels read. Host code only. */
#include "kernels/cuda/staged_step.cuh"

#include <algorithm>
#include <assert.h>

constexpr size_t LIST_ALIGNMENT = 16;
constexpr size_t LIST_COUNT = 7;

/* A round has room for this many splits of each span, beside one sequence of the full length. */
constexpr int ROUND_SPLITS_PER_SPAN = 4;

struct step_lists {
    std::vector<staged_row> rows;
    std::vector<int32_t> pages;
    std::vector<prefill_tile> prefill_tiles;
    std::vector<decode_row> decode_rows;
    std::vector<int32_t> split_owners;
    std::vector<decode_round> rounds;
    std::vector<staged_output> samples;
    std::vector<staged_output> embeddings;
};

static size_t largest_step_bytes(const struct backend_settings *settings)
{
    size_t rows = settings->max_step_tokens;
    size_t spans = settings->max_step_spans;
    size_t group = settings->shape.heads / settings->shape.kv_heads;
    size_t row_bytes = sizeof(staged_row) + sizeof(decode_row) + sizeof(decode_round) +
                       howmany(settings->max_context, SPLIT_KEYS) * sizeof(int32_t);
    size_t span_bytes = howmany(settings->max_context, KV_PAGE_TOKENS) * sizeof(int32_t);
    size_t tiles = rows * group / PREFILL_QUERIES + spans;
    return sizeof(staged_step) + rows * row_bytes + spans * span_bytes +
           max_step_results(settings) * sizeof(staged_output) + tiles * sizeof(prefill_tile) +
           LIST_COUNT * LIST_ALIGNMENT;
}

void staging_create(struct gpu *gpu, struct staging *staging,
                    const struct backend_settings *settings)
{
    size_t spans = settings->max_step_spans;
    size_t results = max_step_results(settings);
    size_t bytes = largest_step_bytes(settings);
    staging->settings = *settings;
    staging->round_splits = ROUND_SPLITS_PER_SPAN * settings->max_step_spans +
                            howmany(settings->max_context, SPLIT_KEYS);
    staging->on_device = (staged_step *)gpu_allocate(gpu, bytes, "the lists of a step");
    for (step_slot &slot : staging->slots) {
        slot.bytes = (char *)gpu_allocate_host(gpu, bytes);
        slot.results = (span_result *)gpu_allocate_host(gpu, results * sizeof(span_result));
        slot.late_samples =
            (staged_output *)gpu_allocate_host(gpu, results * sizeof(staged_output));
        slot.embedding_values =
            (float *)gpu_allocate_host(gpu, spans * settings->shape.hidden * sizeof(float));
        gpu_check(gpu, cudaEventCreateWithFlags(&slot.finished, cudaEventDisableTiming),
                  "creating an event");
    }
}

void staging_destroy(struct staging *staging)
{
    for (step_slot &slot : staging->slots) {
        if (slot.finished != NULL) {
            cudaEventDestroy(slot.finished);
        }
    }
}

static size_t mask_words(const struct staging *staging)
{
    return howmany(staging->settings.shape.vocabulary, MASK_WORD_TOKENS);
}

/* Copies the samples' rules to where the device can read them. */
static void pin_rules(struct gpu *gpu, const struct staging *staging, rule_memory *memory,
                      std::vector<staged_output> &samples)
{
    static_assert(alignof(logit_edit) == alignof(uint32_t), "they lie end to end");
    size_t bytes = 0;
    for (const staged_output &sample : samples) {
        const logit_rules &rules = sample.head.rules;
        bytes += rules.edit_count * sizeof(logit_edit) +
                 (rules.mask != NULL ? mask_words(staging) * sizeof(uint32_t) : 0);
    }
    if (bytes > memory->capacity) {
        /* The old block stays until the end, as freeing it would wait for the whole device. */
        *memory = {(char *)gpu_allocate_host(gpu, 2 * bytes), 2 * bytes};
    }
    char *next = memory->bytes;
    for (size_t i = 0; i < samples.size() && !gpu->failed; i++) {
        logit_rules &rules = samples[i].head.rules;
        logit_edit *edits = (logit_edit *)next;
        next = (char *)std::copy_n(rules.edits, rules.edit_count, edits);
        rules.edits = edits;
        if (rules.mask != NULL) {
            uint32_t *mask = (uint32_t *)next;
            next = (char *)std::copy_n(rules.mask, mask_words(staging), mask);
            rules.mask = mask;
        }
    }
}

/* Those of the spans whose rules are late, or of the others, are to be done. */
static std::vector<staged_output> list_samples(const struct step *step, bool late)
{
    std::vector<staged_output> samples;
    int32_t end = 0;
    int32_t result = 0;
    for (const struct span *span = step->spans; span < step->spans + step->span_count; span++) {
        int32_t count = span_head_rows(span);
        bool passed_over = span->rules_are_late != late;
        end += span->length;
        for (int32_t i = 0; i < count; i++) {
            samples.push_back({end - count + i, result + i, passed_over,
                               passed_over ? head_row{} : span_head_row(span, i)});
        }
        result += span_result_count(span);
    }
    return samples;
}

static void add_decode_row(step_lists *lists, decode_row row, int32_t round_splits)
{
    int32_t index = (int32_t)lists->decode_rows.size();
    int32_t splits = howmany(row.key_count, SPLIT_KEYS);
    row.first_split = (int32_t)lists->split_owners.size();
    if (lists->rounds.empty() || lists->rounds.back().split_count + splits > round_splits) {
        lists->rounds.push_back({index, 0, row.first_split, 0});
    }
    lists->rounds.back().row_count++;
    lists->rounds.back().split_count += splits;
    lists->split_owners.insert(lists->split_owners.end(), splits, index);
    lists->decode_rows.push_back(row);
}

static void add_tokens(step_lists *lists, const struct staging *staging, const struct span *span)
{
    const struct model_shape *shape = &staging->settings.shape;
    int32_t first_row = (int32_t)lists->rows.size();
    int32_t first_page = (int32_t)lists->pages.size();
    int32_t end = span->position + span->length;
    assert(span->length > 0 && end <= staging->settings.max_context);
    lists->pages.insert(lists->pages.end(), span->pages,
                        span->pages + howmany(end, KV_PAGE_TOKENS));
    for (int32_t i = 0; i < span->length; i++) {
        int32_t position = span->position + i;
        int32_t token = span->tokens[i] == TOKEN_CARRIED ? ~span->carried_from : span->tokens[i];
        lists->rows.push_back({token, position, span->pages[position / KV_PAGE_TOKENS]});
        if (position >= span->prompt_length) {
            add_decode_row(lists, {first_row + i, position + 1, first_page, 0},
                           staging->round_splits);
        }
    }
    int32_t prompt_tokens = std::min(end, span->prompt_length) - span->position;
    int32_t queries = prompt_tokens * (shape->heads / shape->kv_heads);
    for (int32_t first = 0; first < queries; first += PREFILL_QUERIES) {
        lists->prefill_tiles.push_back({first_row, span->position, queries, first, first_page});
    }
}

static step_lists make_lists(const struct staging *staging, step_slot *slot,
                             const struct step *step)
{
    const struct model_shape *shape = &staging->settings.shape;
    step_lists lists;
    lists.samples = list_samples(step, false);
    slot->result_count = 0;
    for (int32_t i = 0; i < step->span_count; i++) {
        const struct span *span = &step->spans[i];
        int32_t first = slot->result_count;
        add_tokens(&lists, staging, span);
        slot->result_count += span_result_count(span);
        assert((size_t)slot->result_count <= max_step_results(&staging->settings));
        std::fill(slot->results + first, slot->results + slot->result_count, span_result{});
        if (span->output == SPAN_EMBED) {
            slot->results[first].embedding =
                slot->embedding_values + lists.embeddings.size() * shape->hidden;
            lists.embeddings.push_back({(int32_t)lists.rows.size() - 1, first});
        }
    }
    /* Blocks start in order, so the tiles with the most keys go first. */
    int32_t group = shape->heads / shape->kv_heads;
    std::sort(lists.prefill_tiles.begin(), lists.prefill_tiles.end(),
              [group](const prefill_tile &left, const prefill_tile &right) {
                  return left.position + left.first_query / group >
                         right.position + right.first_query / group;
              });
    return lists;
}

struct list_writer {
    char *host;
    const char *device;
    size_t used;
};

/* Returns where the list will be on the device. */
template <typename Item>
static const Item *write_list(list_writer *writer, const std::vector<Item> &list)
{
    size_t offset = roundup(writer->used, LIST_ALIGNMENT);
    std::copy(list.begin(), list.end(), (Item *)(writer->host + offset));
    writer->used = offset + list.size() * sizeof(Item);
    return (const Item *)(writer->device + offset);
}

step_extent staging_send(struct gpu *gpu, struct staging *staging, step_slot *slot,
                         const struct step *step)
{
    assert(step->span_count > 0 && step->span_count <= staging->settings.max_step_spans);
    assert(step->token_count <= staging->settings.max_step_tokens);
    step_lists lists = make_lists(staging, slot, step);
    pin_rules(gpu, staging, &slot->rules, lists.samples);
    if (gpu->failed) {
        return {};
    }
    list_writer writer = {slot->bytes, (const char *)staging->on_device, sizeof(staged_step)};
    staged_step *staged = (staged_step *)slot->bytes;
    staged->counts = {(int32_t)lists.rows.size(), (int32_t)lists.prefill_tiles.size(),
                      (int32_t)lists.samples.size(), (int32_t)lists.embeddings.size()};
    staged->rows = write_list(&writer, lists.rows);
    staged->pages = write_list(&writer, lists.pages);
    staged->prefill_tiles = write_list(&writer, lists.prefill_tiles);
    staged->decode_rows = write_list(&writer, lists.decode_rows);
    staged->split_owners = write_list(&writer, lists.split_owners);
    staged->rounds = write_list(&writer, lists.rounds);
    lists.samples.insert(lists.samples.end(), lists.embeddings.begin(), lists.embeddings.end());
    staged->outputs = write_list(&writer, lists.samples);
    staged->results = slot->results;
    staged->embedding_values = slot->embedding_values;
    gpu_copy(gpu, staging->on_device, slot->bytes, writer.used);
    return {staged->counts, lists.rounds};
}

int32_t staging_amend(struct gpu *gpu, const struct staging *staging, step_slot *slot,
                      const struct step *step)
{
    std::vector<staged_output> samples = list_samples(step, true);
    pin_rules(gpu, staging, &slot->late_rules, samples);
    std::copy(samples.begin(), samples.end(), slot->late_samples);
    gpu_copy(gpu, (void *)((const staged_step *)slot->bytes)->outputs, slot->late_samples,
             samples.size() * sizeof(staged_output));
    return (int32_t)samples.size();
}
