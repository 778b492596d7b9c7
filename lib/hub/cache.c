#include "lib/hub/cache.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/hub/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_POLL_NS (50 * NS_PER_MS)
/* Hashing this much takes a millisecond or two, so such a file is hashed at every start. */
#define SMALL_BLOB_SIZE (1 * MIB)
#define CONFIRMED_ABSENT "EntryNotFound"

enum {
    /* The first may build on a damaged draft; the second starts from nothing. */
    DOWNLOAD_ATTEMPTS = 2
};

struct cache cache_open(const char *root, const char *model)
{
    int owner_length = (int)strcspn(model, "/");
    bool has_owner = model[owner_length] == '/';
    char *name = text_format("models--%.*s%s%s", owner_length, model, has_owner ? "--" : "",
                             model + owner_length + has_owner);
    struct cache cache = {text_format("%s/%s", root, name),
                          text_format("%s/.locks/%s", root, name)};
    free(name);
    return cache;
}

void cache_close(struct cache *cache)
{
    free(cache->folder);
    free(cache->lock_folder);
}

/* A failure shows when the file itself is made. */
static void make_folders_for(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, ACCESSPERMS);
        *slash = '/';
    }
}

/* Frees `path`. A note only saves a request next time, so a read-only cache does without. */
static void write_note(char *path, const char *text)
{
    struct error ignored;
    make_folders_for(path);
    file_replace(path, text, strlen(text), &ignored);
    free(path);
}

static bool note_says(const char *path, const char *text)
{
    struct buffer note = {0};
    struct error ignored;
    bool says = file_read(path, KIB, &note, &ignored) && text_equal(buffer_text(&note), text);
    buffer_free(&note);
    return says;
}

void cache_read_revision(struct cache *cache, const char *revision)
{
    char *path = text_format("%s/refs/%s", cache->folder, revision);
    struct buffer text = {0};
    struct error ignored;
    const char *commit = file_read(path, KIB, &text, &ignored) ? buffer_text(&text) : revision;
    snprintf(cache->commit, sizeof cache->commit, "%.*s", (int)strcspn(commit, "/\r\n"), commit);
    buffer_free(&text);
    free(path);
}

void cache_write_revision(const struct cache *cache, const char *revision)
{
    if (!text_equal(revision, cache->commit)) {
        write_note(text_format("%s/refs/%s", cache->folder, revision), cache->commit);
    }
}

char *cache_snapshot(const struct cache *cache)
{
    return text_format("%s/snapshots/%s", cache->folder, cache->commit);
}

static char *absence_path(const struct cache *cache, const char *name)
{
    return text_format("%s/.no_exist/%s/%s", cache->folder, cache->commit, name);
}

bool cache_knows_absent(const struct cache *cache, const char *name)
{
    char *path = absence_path(cache, name);
    bool absent = note_says(path, CONFIRMED_ABSENT);
    free(path);
    return absent;
}

void cache_note_absent(const struct cache *cache, const char *name)
{
    write_note(absence_path(cache, name), CONFIRMED_ABSENT);
}

/* Whether the file at `path` has the content that `etag` stands for, as far as can be told. */
static bool is_sound(const struct cache *cache, const char *path, const char *name,
                     const char *etag)
{
    struct stat status;
    if (!digest_is_hash(etag)) {
        return true;
    }
    if (stat(path, &status) != 0 || (size_t)status.st_size <= SMALL_BLOB_SIZE) {
        return digest_matches(path, name, etag);
    }
    char *note_path = text_format("%s/%s.verified", cache->lock_folder, etag);
    char *stamp = text_format("%" PRId64 " %" PRId64 ".%09ld", (int64_t)status.st_size,
                              (int64_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    bool sound = note_says(note_path, stamp);
    if (!sound && digest_matches(path, name, etag)) {
        sound = true;
        write_note(text_copy(note_path), stamp);
    }
    free(stamp);
    free(note_path);
    return sound;
}

static char *snapshot_path(const struct cache *cache, const char *name)
{
    return text_format("%s/snapshots/%s/%s", cache->folder, cache->commit, name);
}

bool cache_is_damaged(const struct cache *cache, const char *name)
{
    char *path = snapshot_path(cache, name);
    char target[PATH_MAX] = "";
    const char *blob =
        readlink(path, target, sizeof target - 1) > 0 ? strstr(target, "blobs/") : NULL;
    bool damaged = blob != NULL && !is_sound(cache, path, name, blob + strlen("blobs/"));
    free(path);
    return damaged;
}

static int open_in_cache(char *path, struct error *error)
{
    make_folders_for(path);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
    if (descriptor < 0) {
        error_format(error, "cannot write %s: %m; HF_HOME moves the cache", path);
    }
    return descriptor;
}

/* Returns the descriptor that holds the lock, or -1. */
static int lock_blob(const struct cache *cache, const char *etag, const char *name,
                     struct error *error)
{
    char *path = text_format("%s/%s.lock", cache->lock_folder, etag);
    int lock = open_in_cache(path, error);
    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || process_interrupted()) {
            error_format(error, "cannot lock %s: %m", path);
            close(lock);
            lock = -1;
        } else {
            console_progress("waiting for another process that is downloading %s", name);
            clock_sleep_until(clock_now_ns() + LOCK_POLL_NS);
        }
    }
    console_progress_end();
    free(path);
    return lock;
}

static bool fill_draft(const struct cache *cache, const char *draft, int descriptor,
                       struct remote *remote, const char *name, const struct remote_file *file,
                       struct error *error)
{
    for (int attempt = 0; attempt < DOWNLOAD_ATTEMPTS; attempt++) {
        if (!remote_download(remote, name, file, descriptor, error)) {
            return false;
        }
        if (is_sound(cache, draft, name, file->etag)) {
            return true;
        }
        if (ftruncate(descriptor, 0) != 0) {
            return error_set(error, "cannot write %s: %m", draft);
        }
    }
    unlink(draft);
    return error_set(error,
                     "what arrived does not have the hash that the hub gave, %s, and was not "
                     "kept; check any proxy, and the mirror in HF_ENDPOINT",
                     file->etag);
}

/* People edit a model's text files through the links, and then the "damage" is their work. */
static void set_aside(const char *blob, const char *name)
{
    char *aside = text_format("%s.weir.damaged", blob);
    if (!text_ends_with(name, ".safetensors") && rename(blob, aside) == 0) {
        console_line("the %s that was in the cache is now %s", name, aside);
    }
    free(aside);
}

static bool fill_blob(const struct cache *cache, const char *blob, struct remote *remote,
                      const char *name, const struct remote_file *file, struct error *error)
{
    struct stat status;
    if (stat(blob, &status) == 0 && status.st_size == file->size &&
        is_sound(cache, blob, name, file->etag)) {
        return true;
    }
    /* Not ETAG.incomplete: other downloaders may write that out of order, and leave holes. */
    char *draft = text_format("%s.weir.incomplete", blob);
    int descriptor = open_in_cache(draft, error);
    bool filled =
        descriptor >= 0 && fill_draft(cache, draft, descriptor, remote, name, file, error);
    if (filled) {
        set_aside(blob, name);
        filled = (fsync(descriptor) == 0 && rename(draft, blob) == 0) ||
                 error_set(error, "cannot write %s: %m", blob);
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    free(draft);
    return filled;
}

static bool link_blob(const struct cache *cache, const char *name, const char *etag,
                      struct error *error)
{
    char *path = snapshot_path(cache, name);
    char *absence = absence_path(cache, name);
    unlink(absence);
    free(absence);
    char *target = text_format("%s../../blobs/%s", strchr(name, '/') != NULL ? "../" : "", etag);
    make_folders_for(path);
    if (!file_exists(path) || cache_is_damaged(cache, name)) {
        unlink(
            path); /* a link to a blob that has been removed, or to a damaged one of another name */
    }
    bool linked = symlink(target, path) == 0 || errno == EEXIST ||
                  error_set(error, "cannot make the link %s: %m", path);
    free(target);
    free(path);
    return linked;
}

bool cache_add(const struct cache *cache, struct remote *remote, const char *name,
               const struct remote_file *file, struct error *error)
{
    int lock = lock_blob(cache, file->etag, name, error);
    if (lock < 0) {
        return false;
    }
    char *blob = text_format("%s/blobs/%s", cache->folder, file->etag);
    bool added = fill_blob(cache, blob, remote, name, file, error) &&
                 link_blob(cache, name, file->etag, error);
    free(blob);
    close(lock);
    return added;
}
