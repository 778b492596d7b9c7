/* Text is searched as it stands, and again after each layer of escapes is undone. Any long enough
 * piece of a secret counts, so it does not matter who cut the text, or where. */
#include "lib/base/secrets.h"

#include "lib/base/base64.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum {
    /* Replacing less would garble the text around it, and hide nothing worth hiding. */
    SHORTEST_SECRET = 4,
    /* Less of a key does not give it away, and may be in other text by chance. */
    SHORTEST_PIECE = 8,
    /* Stand-in keys, such as sk-no-key-required, hold words that messages use too. */
    SHORTEST_PROSE_PIECE = 12,
    /* One more than a URL in a page, quoted in JSON by a gateway, and again by the next. */
    MOST_LAYERS = 5,
    BASE64_GROUP = 3,
    LONGEST_ENTITY = 16,
};

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* Text with some escapes undone. Byte i came from origins[i] up to origins[i + 1] at first. */
struct layer {
    struct buffer text;
    size_t *origins;
};

struct escape {
    size_t length; /* 0 when there is none */
    long value;
    bool is_byte; /* and not a code point */
};

static struct escape hex_escape(const char *at, size_t lead, size_t digits)
{
    char number[sizeof "FFFF"] = {0};
    memcpy(number, at + lead, strnlen(at + lead, digits));
    if (strspn(number, HEX_DIGITS) < digits) {
        return (struct escape){0};
    }
    return (struct escape){lead + digits, strtol(number, NULL, 16), digits == 2};
}

static struct escape backslash_escape(const char *at)
{
    if (at[1] == 'u' || at[1] == 'x') {
        return hex_escape(at, 2, at[1] == 'u' ? 4 : 2);
    }
    if (at[1] == 'n' || at[1] == 'r' || at[1] == 't') {
        return (struct escape){2, ' '};
    }
    return ispunct((unsigned char)at[1]) ? (struct escape){2, at[1]} : (struct escape){0};
}

/* Marks all match each other, so only &amp; needs its value: it may start the next layer. */
static struct escape entity(const char *at)
{
    size_t length = 1 + (at[1] == '#');
    while (length < LONGEST_ENTITY && isalnum((unsigned char)at[length])) {
        length++;
    }
    if (at[length++] != ';') {
        return (struct escape){0};
    }
    if (at[1] != '#') {
        return (struct escape){length, text_starts_with(at, "&amp;") ? '&' : '?'};
    }
    bool is_hex = tolower((unsigned char)at[2]) == 'x';
    return (struct escape){length, strtol(at + 2 + is_hex, NULL, is_hex ? 16 : 10)};
}

static struct escape escape_at(const char *at)
{
    switch (at[0]) {
    case '\\':
        return backslash_escape(at);
    case '%':
        return hex_escape(at, 1, 2);
    case '&':
        return entity(at);
    default:
        return (struct escape){0};
    }
}

static struct layer layer_create(const char *bytes, size_t length)
{
    struct layer layer = {.origins = MEMORY_NEW(size_t, length + 1)};
    buffer_append(&layer.text, bytes, length);
    for (size_t i = 0; i <= length; i++) {
        layer.origins[i] = i;
    }
    return layer;
}

static void layer_free(struct layer *layer)
{
    buffer_free(&layer->text);
    free(layer->origins);
}

/* In place, since no escape is shorter than what it stands for. Returns whether there was any. */
static bool layer_unescape(struct layer *layer)
{
    char *text = layer->text.data;
    size_t length = layer->text.length;
    size_t kept = 0;
    for (size_t at = 0; at < length;) {
        struct escape escape = escape_at(text + at);
        utf8proc_uint8_t bytes[4] = {(utf8proc_uint8_t)(escape.length ? escape.value : text[at])};
        size_t count = 1;
        if (escape.length > 0 && !escape.is_byte && escape.value <= 0x10FFFF) {
            count = (size_t)utf8proc_encode_char((utf8proc_int32_t)escape.value, bytes);
        }
        size_t origin = layer->origins[at];
        for (size_t i = 0; i < count; i++) {
            text[kept] = (char)bytes[i];
            layer->origins[kept++] = origin;
        }
        at += MAX(escape.length, 1);
    }
    layer->origins[kept] = layer->origins[length];
    buffer_truncate(&layer->text, kept);
    return kept < length;
}

static void add_form(struct text_list *secrets, const char *form)
{
    if (strlen(form) >= SHORTEST_SECRET && !text_list_has(secrets, form)) {
        text_list_add(secrets, "%s", form);
    }
}

/* Inside a longer text that is encoded, a group of three may start at any of its first bytes. */
static void add_base64_forms(struct text_list *secrets, const char *secret)
{
    size_t length = strlen(secret);
    for (size_t skipped = 0; skipped < BASE64_GROUP && skipped + SHORTEST_SECRET <= length;
         skipped++) {
        struct buffer encoded = {0};
        base64_encode(&encoded, secret + skipped, length - skipped);
        add_form(secrets, encoded.data);
        buffer_free(&encoded);
    }
}

void secrets_add(struct text_list *secrets, const char *secret)
{
    if (secret == NULL || strlen(secret) < SHORTEST_SECRET) {
        return;
    }
    struct layer layer = layer_create(secret, strlen(secret));
    int layers = 0;
    do {
        add_form(secrets, layer.text.data);
        add_base64_forms(secrets, layer.text.data);
    } while (layers++ < MOST_LAYERS && layer_unescape(&layer));
    layer_free(&layer);
}

/* Letter case and marks change on the way: a form reads + as a space, and base64 in a URL has -
 * for it. The caller frees the copy. */
static char *fold(const char *text, size_t length)
{
    char *folded = MEMORY_NEW(char, length + 1);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        folded[i] = (char)(isalnum(byte) || !isascii(byte) ? tolower(byte) : ' ');
    }
    return folded;
}

static bool is_prose(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length && (islower((unsigned char)text[at]) || text[at] == ' ')) {
        at++;
    }
    return at == length;
}

struct match {
    size_t at;        /* in the layer */
    size_t secret_at; /* in the secret */
    size_t length;
};

static bool gives_away(const struct buffer *text, const char *secret, struct match match)
{
    const char *piece = text->data + match.at;
    bool is_whole = match.secret_at == 0 && secret[match.length] == '\0';
    if (match.length >= SHORTEST_PIECE) {
        return is_whole || match.length >= SHORTEST_PROSE_PIECE || !is_prose(piece, match.length);
    }
    /* So that a key of "test" leaves "latest" alone, and one of "EMPTY" leaves "empty". */
    bool starts_word = match.at == 0 || !isalnum((unsigned char)piece[-1]);
    if (match.secret_at > 0 || !starts_word) {
        return false;
    }
    for (size_t i = 0; i < match.length; i++) {
        if (isalpha((unsigned char)piece[i]) && piece[i] != secret[i]) {
            return false;
        }
    }
    bool was_cut = match.at + match.length == text->length && !is_prose(piece, match.length);
    return was_cut || (is_whole && !isalnum((unsigned char)piece[match.length]));
}

static void mark_secret(const struct layer *layer, const char *folded_text, const char *secret,
                        bool *marks)
{
    char *folded = fold(secret, strlen(secret));
    for (size_t at = 0; at < layer->text.length; at++) {
        for (const char *start = strchr(folded, folded_text[at]); start != NULL;
             start = strchr(start + 1, folded_text[at])) {
            if (at > 0 && start > folded && start[-1] == folded_text[at - 1]) {
                continue; /* the rest of a match that started earlier */
            }
            struct match match = {at, (size_t)(start - folded), 1};
            while (start[match.length] != '\0' &&
                   start[match.length] == folded_text[at + match.length]) {
                match.length++;
            }
            if (match.length >= SHORTEST_SECRET && gives_away(&layer->text, secret, match)) {
                /* Where a piece was cut, a mark beside it most likely belongs to the text. */
                size_t first = at + (start > folded && start[0] == ' ');
                size_t end = at + match.length -
                             (start[match.length] != '\0' && start[match.length - 1] == ' ');
                memset(marks + layer->origins[first], true,
                       layer->origins[end] - layer->origins[first]);
            }
        }
    }
    free(folded);
}

static void replace_marked(struct buffer *text, const bool *marks)
{
    struct buffer out = {0};
    for (size_t at = 0; at < text->length; at++) {
        if (!marks[at]) {
            buffer_append_char(&out, text->data[at]);
        } else if (at == 0 || !marks[at - 1]) {
            buffer_append_text(&out, SECRETS_REDACTED);
        }
    }
    buffer_free(text);
    *text = out;
}

void secrets_redact(const struct text_list *secrets, struct buffer *text)
{
    if (secrets->count == 0 || text->length == 0) {
        return;
    }
    bool *marks = MEMORY_NEW(bool, text->length);
    struct layer layer = layer_create(text->data, text->length);
    int layers = 0;
    do {
        char *folded = fold(layer.text.data, layer.text.length);
        for (size_t i = 0; i < secrets->count; i++) {
            mark_secret(&layer, folded, secrets->items[i], marks);
        }
        free(folded);
    } while (layers++ < MOST_LAYERS && layer_unescape(&layer));
    replace_marked(text, marks);
    layer_free(&layer);
    free(marks);
}

struct text_list *secrets_of_process(void)
{
    static struct text_list secrets;
    return &secrets;
}
