#include "lib/base/file.h"

#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (256 * KIB)
#define ASIDE_SUFFIX ".weir-old"

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_read(const char *path, size_t size_limit, struct buffer *out, struct error *error)
{
    FILE *stream = fopen(path, "rbe");
    if (stream == NULL) {
        return error_set(error, "cannot read %s: %m", path);
    }
    struct stat status;
    bool too_large = fstat(fileno(stream), &status) == 0 && (size_t)status.st_size > size_limit;
    size_t start = out->length;
    while (!too_large && !feof(stream) && !ferror(stream)) {
        size_t before = out->length;
        size_t got = fread(buffer_extend(out, READ_SIZE), 1, READ_SIZE, stream);
        buffer_truncate(out, before + got);
        too_large = out->length - start > size_limit;
    }
    bool read = !ferror(stream) || error_set(error, "cannot read %s: %m", path);
    fclose(stream);
    if (read && too_large) {
        return error_set(error, "%s is larger than the limit of %s", path,
                         units_bytes(size_limit).text);
    }
    return read;
}

/* Where a file is, or would be made. realpath alone fails on a link whose file is not there yet. */
static char *resolve(const char *path)
{
    char *current = text_copy(path);
    for (int links = 0;; links++) {
        const char *slash = strrchr(current, '/');
        const char *name = slash != NULL ? slash + 1 : current;
        char *given_folder = text_format("%.*s.", (int)(name - current), current);
        char *folder = realpath(given_folder, NULL);
        free(given_folder);
        if (folder == NULL) {
            return current;
        }
        char link[PATH_MAX] = {0};
        bool is_link = links < MAXSYMLINKS && readlink(current, link, sizeof link - 1) > 0;
        char *next = link[0] == '/' ? text_copy(link)
                                    : text_format("%s/%s", text_equal(folder, "/") ? "" : folder,
                                                  is_link ? link : name);
        free(folder);
        free(current);
        current = next;
        if (!is_link) {
            return current;
        }
    }
}

bool file_is_same(const char *first, const char *second)
{
    struct stat one;
    struct stat other;
    if (stat(first, &one) == 0 && stat(second, &other) == 0) {
        return S_ISREG(one.st_mode) && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
    }
    char *places[] = {resolve(first), resolve(second)};
    bool same = text_equal(places[0], places[1]);
    free(places[0]);
    free(places[1]);
    return same;
}

/* Renaming over /dev/stdout would replace the file that the shell redirected it to. */
bool file_is_written_in_place(const char *path)
{
    struct stat status;
    return text_starts_with(path, "/dev/std") || text_starts_with(path, "/dev/fd/") ||
           text_starts_with(path, "/proc/self/fd/") ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

char *file_aside(const char *path)
{
    char *place = resolve(path);
    char *aside = text_format("%s" ASIDE_SUFFIX, place);
    free(place);
    return aside;
}

static bool move_file(const char *path, bool back)
{
    char *place = resolve(path);
    char *aside = file_aside(path);
    /* Between two links to one file, rename does nothing. */
    bool moved = back ? rename(aside, place) == 0
                      : (unlink(aside) == 0 || errno == ENOENT) && rename(place, aside) == 0;
    free(place);
    free(aside);
    return moved;
}

bool file_set_aside(const char *path, struct error *error)
{
    return move_file(path, false) || error_set(error, "cannot replace %s: %m", path);
}

void file_put_back(const char *path)
{
    move_file(path, true);
}

bool file_draft_open(struct file_draft *draft, const char *path, struct error *error)
{
    *draft = (struct file_draft){0};
    if (path[0] == '\0') {
        return error_set(error, "cannot write a file with an empty name");
    }
    struct stat old;
    char *aside = file_aside(path);
    bool has_old = stat(path, &old) == 0 || stat(aside, &old) == 0;
    free(aside);
    if (file_is_written_in_place(path)) {
        draft->path = text_copy(path);
        draft->stream = fopen(path, "abe");
    } else if (access(path, W_OK) == 0 || errno == ENOENT) {
        draft->path = resolve(path);
        draft->draft_path = text_format("%s.%08x.part", draft->path, (unsigned)random_entropy());
        draft->stream = fopen(draft->draft_path, "wbxe");
    }
    if (draft->stream == NULL) {
        error_format(error, "cannot write %s: %s", path,
                     errno == ENOENT ? "its folder does not exist" : strerror(errno));
        file_draft_discard(draft);
        return false;
    }
    if (has_old && draft->draft_path != NULL) {
        fchmod(fileno(draft->stream), old.st_mode & ACCESSPERMS);
    }
    return true;
}

bool file_draft_commit(struct file_draft *draft, struct error *error)
{
    bool written = fflush(draft->stream) == 0 && !ferror(draft->stream);
    if (written && draft->draft_path != NULL) {
        written = fsync(fileno(draft->stream)) == 0 && rename(draft->draft_path, draft->path) == 0;
    }
    if (!written) {
        error_format(error, "cannot write %s: %m", draft->path);
    } else if (draft->draft_path != NULL) {
        char *aside = file_aside(draft->path);
        unlink(aside);
        free(aside);
    }
    file_draft_discard(draft);
    return written;
}

void file_draft_discard(struct file_draft *draft)
{
    if (draft->stream != NULL) {
        fclose(draft->stream);
        if (draft->draft_path != NULL) {
            unlink(draft->draft_path);
        }
    }
    free(draft->path);
    free(draft->draft_path);
    *draft = (struct file_draft){0};
}

bool file_replace(const char *path, const void *bytes, size_t length, struct error *error)
{
    struct file_draft draft;
    if (!file_draft_open(&draft, path, error)) {
        return false;
    }
    if (length > 0) {
        fwrite(bytes, 1, length, draft.stream);
    }
    return file_draft_commit(&draft, error);
}

bool file_check_writable(const char *path, struct error *error)
{
    if (file_is_folder(path)) {
        return error_set(error, "cannot write %s: it is a folder", path);
    }
    /* Opening and closing a pipe would tell its reader that the output has ended. */
    if (file_is_written_in_place(path)) {
        return access(path, W_OK) == 0 || error_set(error, "cannot write %s: %m", path);
    }
    struct file_draft draft;
    if (!file_draft_open(&draft, path, error)) {
        return false;
    }
    bool has_room = fputc('\n', draft.stream) != EOF && fflush(draft.stream) == 0;
    if (!has_room) {
        error_format(error, "cannot write %s: %m", path);
    }
    file_draft_discard(&draft);
    return has_room;
}
