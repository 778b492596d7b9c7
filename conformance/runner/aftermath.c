#include "conformance/runner/aftermath.h"

#include "conformance/probes/playback.h"
#include "conformance/reproducer/handover.h"
#include "conformance/scenario/capture.h"
#include "lib/launch/launch.h"

enum {
    RACE_TRIES = 3
};

static const struct record *find_culprit(const struct history *history, const struct report *report)
{
    FOR_EACH_RECORD (record, history) {
        if (record->number == report->number) {
            return record;
        }
    }
    return NULL;
}

static void attach(struct check_context *check, const struct judgement *judgement,
                   struct report *report, struct scenario *scenario)
{
    scenario->id = text_copy(rules[judgement->rule].id);
    if (scenario->steps.count > 0) {
        handover_attach(&report->entry, scenario, check->target);
    }
}

void aftermath_attach(struct check_context *check, struct judgement *all)
{
    const struct history *history = check_history(check);
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
            struct report *report = &all[rule].reports[symptom];
            if (report->is_captured || report->entry.summary == NULL ||
                verdict_gravity(report->entry.verdict) < verdict_gravity(VERDICT_WARN)) {
                continue;
            }
            report->is_captured = true;
            if (report->seen_in != history->rule && report->number != 0) {
                continue;
            }
            struct scenario scenario =
                capture_failure(history, find_culprit(history, report), symptom, CAPTURE_ALL);
            attach(check, &all[rule], report, &scenario);
            scenario_free(&scenario);
            if (report->entry.verdict == VERDICT_FAIL) {
                report->entry.evidence.server_output =
                    launch_output(check->settings->launch, check->output_mark);
            }
        }
    }
}

static bool brings_down(struct check_context *check, const struct scenario *scenario)
{
    bool is_down = false;
    for (int tries = 0; tries < RACE_TRIES && !is_down && scenario->steps.count > 0; tries++) {
        struct playback playback = playback_of(check, scenario);
        context_begin_attempt(check, RULE_COUNT, NULL);
        playback_run(check, &playback);
        playback_ask_for_life(check);
        is_down = history_ends_down(playback.history);
        context_end_attempt(check);
        free(playback.records);
    }
    return is_down;
}

bool aftermath_restart(struct check_context *check, struct judgement *judgement)
{
    struct report *report = judgement_gravest(judgement);
    struct scenario parts[CAPTURE_ALL];
    for (enum capture_extent extent = 0; extent < CAPTURE_ALL; extent++) {
        parts[extent] = capture_failure(check_history(check), NULL, SYMPTOM_OWN, extent);
    }
    context_end_attempt(check);
    bool is_up = context_restart(check);
    bool is_shrunk = false;
    for (size_t extent = 0; extent < COUNT_OF(parts); extent++) {
        if (is_up && !is_shrunk && brings_down(check, &parts[extent])) {
            is_shrunk = true;
            attach(check, judgement, report, &parts[extent]);
            text_list_add(
                &report->entry.evidence.observed, "after a restart, %s brought it down again",
                extent == CAPTURE_CAUSE ? "that one request" : "that request and those beside it");
            is_up = context_restart(check);
        }
        scenario_free(&parts[extent]);
    }
    return is_up;
}
