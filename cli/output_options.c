#include "cli/output_options.h"

/* A command that is repeated must not overwrite the report that holds it. */
static void add_path(struct options *options, const char *name, const char **path, const char *help)
{
    options_text(options, name, "FILE", path, help);
    options_write_with(options, NULL);
}

void output_options_add(struct options *options, struct output_paths *paths)
{
    options_heading(options, "Result files (- is standard output)");
    add_path(options, "json", &paths->json,
             "The whole result, which weir report and weir compare read");
    add_path(options, "html", &paths->html, "A self-contained page with charts");
    add_path(options, "junit", &paths->junit, "JUnit XML, for a CI system");
    add_path(options, "markdown", &paths->markdown, "For a pull-request comment or a job summary");
}

void output_options_add_vllm(struct options *options, struct output_paths *paths)
{
    add_path(options, "vllm-json", &paths->vllm_json,
             "A bench result with the keys of vllm bench serve --save-result");
}
