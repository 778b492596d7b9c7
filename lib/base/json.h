/* JSON, over cJSON, whose gaps are closed here and nowhere else:
 *
 * - It accepts invalid UTF-8, raw newlines in strings, 01 and trailing junk; json_parse does not.
 * - It cuts a string at \u0000. In a parsed tree that character is the two bytes C0 80, which no
 *   valid text holds; json_append_bytes and json_write turn them back.
 * - It keeps numbers as doubles. A parsed number that is not a small integer also keeps its
 *   spelling, in `valuestring`, so that 64-bit seeds and 1.0 survive.
 * - It prints numbers lossily; json_write does not.
 */
#ifndef WEIR_BASE_JSON_H
#define WEIR_BASE_JSON_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#include <cjson/cJSON.h>
#include <stdint.h>

enum {
    JSON_MAX_DEPTH = 128
};

/* In the error for a \u escape that is legal JSON, but no character. */
#define JSON_HALF_PAIR "half of a surrogate pair"

/* The caller frees the tree with cJSON_Delete. An error gives the line and column. */
cJSON *json_parse(const char *bytes, size_t length, struct error *error);

/* About the memory that json_parse needs for this text, which can be forty times its length. */
size_t json_parse_cost(const char *bytes, size_t length);

/* Skips a byte order mark. An error names the file. */
cJSON *json_read_file(const char *path, size_t size_limit, struct error *error);

/* A member by its exact name. NULL when it is absent or null, or `object` is no object. */
const cJSON *json_get(const cJSON *object, const char *key);

/* A member of that type, or else NULL or the fallback. */
const char *json_get_text(const cJSON *object, const char *key);
double json_get_number(const cJSON *object, const char *key, double fallback);
int64_t json_get_integer(const cJSON *object, const char *key, int64_t fallback);
bool json_get_bool(const cJSON *object, const char *key, bool fallback);

/* False unless `item` is a whole number within 64 bits. 3.0 counts. */
bool json_integer(const cJSON *item, int64_t *value);

/* Appends the true bytes of a tree's string, NULs included. */
void json_append_bytes(struct buffer *out, const char *string);

/* A string item holding `bytes`, NULs included, with U+FFFD for each invalid byte. */
cJSON *json_create_bytes(const char *bytes, size_t length);

/* A number item that is written with all its digits. */
cJSON *json_create_integer(int64_t value);

/* Sets a member, in place of any with that name, and owns `value`. */
void json_set(cJSON *object, const char *key, cJSON *value);

/* JSON Merge Patch, RFC 7396. A patch that `keeps_nulls` joins another, to be applied as one. */
void json_merge_patch(cJSON *object, const cJSON *patch, bool keeps_nulls);

/* Where an object has a name twice, json_get finds the first and Python the last. This reverses
 * the members, so that the two agree. Anything but an object is left as it is. */
void json_prefer_last(cJSON *object);

/* Output is always valid JSON in valid UTF-8; a number that is not finite is written as null. */
void json_write(struct buffer *out, const cJSON *item);
void json_write_indented(struct buffer *out, const cJSON *item);
void json_write_string(struct buffer *out, const char *bytes, size_t length);
void json_write_number(struct buffer *out, double value); /* the fewest digits that read back */

#endif
