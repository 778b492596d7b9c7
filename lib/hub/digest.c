#include "lib/hub/digest.h"

#include "lib/base/console.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/stat.h>

#define READ_SIZE (1 * MIB)

bool digest_is_hash(const char *etag)
{
    size_t digits = strspn(etag, "0123456789abcdefABCDEF");
    return etag[digits] == '\0' &&
           (digits == 2 * SHA_DIGEST_LENGTH || digits == 2 * SHA256_DIGEST_LENGTH);
}

static void add_content(EVP_MD_CTX *digest, FILE *stream, const char *name, uint64_t size)
{
    char *bytes = MEMORY_NEW(char, READ_SIZE);
    uint64_t done = 0;
    for (size_t got = READ_SIZE; got == READ_SIZE; done += got) {
        if (done > 0) {
            console_progress("verifying %s: %s of %s", name, units_bytes(done).text,
                             units_bytes(size).text);
        }
        got = fread(bytes, 1, READ_SIZE, stream);
        EVP_DigestUpdate(digest, bytes, got);
    }
    console_progress_end();
    free(bytes);
}

bool digest_matches(const char *path, const char *name, const char *hash)
{
    FILE *stream = fopen(path, "rbe");
    if (stream == NULL) {
        return false;
    }
    struct stat status = {0};
    fstat(fileno(stream), &status);
    bool is_git = strlen(hash) == 2 * SHA_DIGEST_LENGTH;
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    EVP_DigestInit(digest, is_git ? EVP_sha1() : EVP_sha256());
    struct buffer text = {0};
    if (is_git) {
        buffer_printf(&text, "blob %" PRId64, (int64_t)status.st_size);
        EVP_DigestUpdate(digest, text.data, text.length + 1);
        buffer_truncate(&text, 0);
    }
    add_content(digest, stream, name, (uint64_t)status.st_size);
    fclose(stream);

    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_DigestFinal(digest, sum, &length);
    EVP_MD_CTX_free(digest);
    for (unsigned i = 0; i < length; i++) {
        buffer_printf(&text, "%02x", sum[i]);
    }
    bool matches = strcasecmp(buffer_text(&text), hash) == 0;
    buffer_free(&text);
    return matches;
}
