#include "bench/load/shard.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum {
    MAX_SHARDS = 65536
};

#define MAX_START_S 4e9
#define SHARD_MARK "{shard}"

struct launcher {
    const char *name;
    const char *rank;
    const char *size;
    const char *job[2]; /* together they name one launch */
    const char *shell;  /* set when the launcher started an interactive shell instead */
    bool only_if_asked; /* its variables are also set where just one process runs */
};

/* MPI comes first, because its ranks inherit the variables of the Slurm job around them. A batch
 * script has SLURM_PROCID and SLURM_NTASKS, but only what srun starts has a step's size. */
static const struct launcher launchers[] = {
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}},
    {"Slurm",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     "SLURM_PTY_PORT"},
    {"MPI", "PMI_RANK", "PMI_SIZE", {"PMI_KVSNAME"}, "SLURM_PTY_PORT"},
    {"Kubernetes", "JOB_COMPLETION_INDEX", "WEIR_SHARD_COUNT"},
    {"Slurm", "SLURM_PROCID", "SLURM_NTASKS", {"SLURM_JOB_ID"}, .only_if_asked = true},
};

int64_t shard_share(struct shard shard, int64_t total)
{
    return (total - shard.index + shard.count - 1) / shard.count;
}

static bool parse_shard(const char *index, const char *count, struct shard *shard,
                        struct error *error)
{
    int64_t values[2];
    if (!units_parse_integer(count, 1, MAX_SHARDS, &values[1], error)) {
        return error_wrap(error, "the number of shards");
    }
    if (!units_parse_integer(index, 0, values[1] - 1, &values[0], error)) {
        return error_wrap(error, "shards are numbered from 0");
    }
    *shard = (struct shard){(int32_t)values[0], (int32_t)values[1]};
    return true;
}

static const char *variable(const char *name)
{
    const char *value = name != NULL ? getenv(name) : NULL;
    return value != NULL && value[0] != '\0' ? value : NULL;
}

static char *job_name(const struct launcher *launcher)
{
    const char *first = variable(launcher->job[0]);
    const char *second = variable(launcher->job[1]);
    if (first == NULL) {
        return NULL;
    }
    return second != NULL ? text_format("%s.%s", first, second) : text_copy(first);
}

/* `count`, unless NULL, stands in for the launcher's own. */
static bool follow_launcher(bool asked, const char *count, struct shard_choice *choice,
                            struct error *error)
{
    for (const struct launcher *row = launchers; row < launchers + COUNT_OF(launchers); row++) {
        const char *rank = variable(row->rank);
        const char *size = count != NULL ? count : variable(row->size);
        bool doubtful = row->only_if_asked || variable(row->shell) != NULL;
        if (rank == NULL || size == NULL || (doubtful && !asked)) {
            continue;
        }
        if (!parse_shard(rank, size, &choice->shard, error)) {
            return error_wrap(error, "%s=%s", row->rank, rank);
        }
        if (choice->shard.count > 1) {
            choice->launcher = row->name;
            choice->job = job_name(row);
        }
        return true;
    }
    return !asked || error_set(error, "no launcher has set a rank and a size; start weir with "
                                      "mpirun or srun, or give auto/N in an Indexed Job of N pods");
}

bool shard_choose(const char *text, struct shard_choice *choice, struct error *error)
{
    *choice = (struct shard_choice){.shard = {0, 1}};
    if (text == NULL || text_equal(text, "auto")) {
        return follow_launcher(text != NULL, NULL, choice, error);
    }
    if (text_equal(text, "off")) {
        return true;
    }
    const char *slash = strchr(text, '/');
    if (slash == NULL) {
        return error_set(error, "'%s' is not I/N (such as 0/4), auto, auto/N or off", text);
    }
    char *index = text_copy_bytes(text, (size_t)(slash - text));
    bool chosen = text_equal(index, "auto") ? follow_launcher(true, slash + 1, choice, error)
                                            : parse_shard(index, slash + 1, &choice->shard, error);
    free(index);
    return chosen;
}

static bool is_stream(const char *path)
{
    struct stat status;
    return text_equal(path, "-") || text_starts_with(path, "/dev/std") ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

char *shard_path(const struct shard_choice *choice, const char *path)
{
    int32_t index = choice->shard.index;
    const char *mark = strstr(path, SHARD_MARK);
    if (mark != NULL) {
        return text_format("%.*s%d%s", (int)(mark - path), path, index, mark + strlen(SHARD_MARK));
    }
    if (choice->launcher == NULL || is_stream(path)) {
        return text_copy(path);
    }
    const char *name = basename(path);
    const char *extension = strrchr(name, '.');
    if (extension == NULL || extension == name) {
        extension = name + strlen(name);
    }
    return text_format("%.*s.%d%s", (int)(extension - path), path, index, extension);
}

bool shard_parse_start(const char *text, int64_t *wall_ns, struct error *error)
{
    struct tm moment = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S%z", &moment);
    double seconds = 0;
    if (rest != NULL && *rest == '\0') {
        long offset_s = moment.tm_gmtoff;
        seconds = (double)(timegm(&moment) - offset_s);
    } else if (!units_parse_number(text, 1, MAX_START_S, &seconds, error)) {
        seconds = 0;
    }
    if (seconds < 1 || seconds > MAX_START_S) {
        return error_set(error, "'%s' is not seconds since 1970, or a time such as %s", text,
                         "2030-01-31T08:30:00Z");
    }
    *wall_ns = clock_from_seconds(seconds);
    return true;
}
