#include "server/grammar/nfa.h"

struct nfa nfa_create(struct compilation *compilation)
{
    struct nfa nfa = {.compilation = compilation};
    nfa_add(&nfa, (struct nfa_node){NFA_NOTHING});
    nfa_add(&nfa, (struct nfa_node){NFA_MATCH});
    return nfa;
}

int32_t nfa_add(struct nfa *nfa, struct nfa_node node)
{
    compilation_charge(nfa->compilation, sizeof node);
    *ARRAY_ADD(&nfa->nodes) = node;
    return (int32_t)nfa->nodes.count - 1;
}

int32_t nfa_range(struct nfa *nfa, int32_t first, int32_t last, int32_t next)
{
    if (first > last) {
        return NFA_NOTHING;
    }
    *ARRAY_ADD(&nfa->ranges) = (struct range){first, last};
    return nfa_add(nfa, (struct nfa_node){NFA_RANGES, next, 0, (int32_t)nfa->ranges.count - 1, 1});
}

int32_t nfa_either(struct nfa *nfa, int32_t one, int32_t other)
{
    return nfa_add(nfa, (struct nfa_node){NFA_EITHER, one, other});
}

int32_t nfa_range_loop(struct nfa *nfa, int32_t first, int32_t last, int32_t next)
{
    int32_t loop = nfa_either(nfa, NFA_NOTHING, next);
    int32_t body = nfa_range(nfa, first, last, loop);
    nfa->nodes.items[loop].next = body;
    return loop;
}

enum verdict {
    NO_MATCH,
    MATCH_IF_ENDED,
    MATCH_ALWAYS,
};

typedef ARRAY_OF(int32_t) integer_list;

/* A subset is its verdict, and then its nodes of kind NFA_RANGES in order. A visit is twice a node,
 * plus one once the text has had to end. */
struct construction {
    const struct nfa *nfa;
    struct interner subsets;
    integer_list visits; /* to be made */
    integer_list reached;
    integer_list members;
    integer_list cuts;
    uint32_t *visited_in; /* by visit: the round */
    uint32_t round;
};

static int compare_integers(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

static void sort_integers(struct compilation *compilation, int32_t *items, size_t count)
{
    enum {
        WORK_FOR_EACH = 8
    };
    if (compilation_charge(compilation, WORK_FOR_EACH * count)) {
        qsort(items, count, sizeof *items, compare_integers);
    }
}

/* The number of the subset that the pending visits lead to without reading. */
static int32_t close_subset(struct construction *work, bool at_start)
{
    enum verdict verdict = NO_MATCH;
    size_t visit_count = 0;
    work->round++;
    work->reached.count = 0;
    *ARRAY_ADD(&work->reached) = NO_MATCH;
    for (; work->visits.count > 0; visit_count++) {
        int32_t visit = work->visits.items[--work->visits.count];
        if (work->visited_in[visit] == work->round) {
            continue;
        }
        work->visited_in[visit] = work->round;
        const struct nfa_node *node = &work->nfa->nodes.items[visit / 2];
        bool ended = visit % 2 != 0;
        if (node->kind == NFA_MATCH) {
            verdict = MAX(verdict, ended ? MATCH_IF_ENDED : MATCH_ALWAYS);
        } else if (node->kind == NFA_RANGES && !ended) {
            *ARRAY_ADD(&work->reached) = visit / 2;
        } else if (node->kind == NFA_EITHER) {
            *ARRAY_ADD(&work->visits) = 2 * node->next + ended;
            *ARRAY_ADD(&work->visits) = 2 * node->other + ended;
        } else if (node->kind == NFA_AT_END || (node->kind == NFA_AT_START && at_start)) {
            *ARRAY_ADD(&work->visits) = 2 * node->next + (ended || node->kind == NFA_AT_END);
        }
    }
    compilation_charge(work->nfa->compilation, 2 * visit_count);
    size_t count = verdict == MATCH_ALWAYS ? 1 : work->reached.count;
    work->reached.items[0] = (int32_t)verdict;
    sort_integers(work->nfa->compilation, work->reached.items + 1, count - 1);
    return (int32_t)interner_add(&work->subsets, work->reached.items, count * sizeof(int32_t));
}

static void add_edges(struct construction *work, struct automaton *automaton)
{
    const struct nfa *nfa = work->nfa;
    work->cuts.count = 0;
    for (size_t i = 0; i < work->members.count && !nfa->compilation->failed; i++) {
        const struct nfa_node *node = &nfa->nodes.items[work->members.items[i]];
        compilation_charge(nfa->compilation, 2 * sizeof(int32_t) * (size_t)node->range_count);
        for (int32_t j = 0; j < node->range_count; j++) {
            *ARRAY_ADD(&work->cuts) = nfa->ranges.items[node->first_range + j].first;
            *ARRAY_ADD(&work->cuts) = nfa->ranges.items[node->first_range + j].last + 1;
        }
    }
    if (work->cuts.count > 0) {
        sort_integers(nfa->compilation, work->cuts.items, work->cuts.count);
    }
    for (size_t cut = 1; cut < work->cuts.count; cut++) {
        struct range part = {work->cuts.items[cut - 1], work->cuts.items[cut] - 1};
        if (part.first > part.last || !compilation_charge(nfa->compilation, work->cuts.count / 2)) {
            continue;
        }
        for (size_t i = 0; i < work->members.count; i++) {
            const struct nfa_node *node = &nfa->nodes.items[work->members.items[i]];
            for (int32_t j = 0; j < node->range_count; j++) {
                struct range range = nfa->ranges.items[node->first_range + j];
                if (range.first <= part.first && part.first <= range.last) {
                    *ARRAY_ADD(&work->visits) = 2 * node->next;
                }
            }
        }
        if (work->visits.count > 0) {
            automaton_add_edge(automaton, part, close_subset(work, false));
        }
    }
}

void nfa_finish(struct nfa *nfa, int32_t start, struct automaton *automaton)
{
    struct construction work = {nfa, .visited_in = MEMORY_NEW(uint32_t, 2 * nfa->nodes.count)};
    *ARRAY_ADD(&work.visits) = 2 * start;
    close_subset(&work, true);
    for (size_t state = 0; state < work.subsets.keys.count && !nfa->compilation->failed; state++) {
        size_t length = 0;
        const int32_t *subset = interner_key(&work.subsets, state, &length);
        automaton_add_state(automaton, subset[0] != NO_MATCH);
        if (subset[0] == MATCH_ALWAYS) {
            automaton_add_edge(automaton, (struct range){0, LAST_CHARACTER}, (int32_t)state);
        }
        work.members.count = 0;
        for (size_t i = 1; i < length / sizeof *subset; i++) {
            *ARRAY_ADD(&work.members) = subset[i];
        }
        add_edges(&work, automaton);
    }
    automaton_finish(automaton, nfa->compilation);
    interner_free(&work.subsets);
    free(work.visits.items);
    free(work.reached.items);
    free(work.members.items);
    free(work.cuts.items);
    free(work.visited_in);
    free(nfa->nodes.items);
    free(nfa->ranges.items);
}
