/* Reads a SentencePiece model: the message ModelProto of its sentencepiece_model.proto. */
#include "lib/base/utf8.h"
#include "lib/tokenizer/plain_file.h"

#include <math.h>
#include <string.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED_64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED_32 = 5,
};

/* A field's number and wire type, as the file has them. */
#define TAG(number, type) ((number) << 3 | (type))

enum {
    MODEL_PIECE = TAG(1, WIRE_BYTES),
    MODEL_TRAINER = TAG(2, WIRE_BYTES),
    MODEL_NORMALIZER = TAG(3, WIRE_BYTES),
    MODEL_DENORMALIZER = TAG(5, WIRE_BYTES),
    PIECE_TEXT = TAG(1, WIRE_BYTES),
    PIECE_SCORE = TAG(2, WIRE_FIXED_32),
    PIECE_TYPE = TAG(3, WIRE_VARINT),
    TRAINER_MODEL_TYPE = TAG(3, WIRE_VARINT),
    TRAINER_SPACE_AS_SUFFIX = TAG(24, WIRE_VARINT),
    TRAINER_BYTE_FALLBACK = TAG(35, WIRE_VARINT),
    NORMALIZER_RULES = TAG(2, WIRE_BYTES),
    NORMALIZER_ADDS_SPACE = TAG(3, WIRE_VARINT),
    NORMALIZER_REMOVES_SPACES = TAG(4, WIRE_VARINT),
    NORMALIZER_MARKS_SPACES = TAG(5, WIRE_VARINT),
};

enum {
    MODEL_TYPE_UNIGRAM = 1,
    MODEL_TYPE_BPE = 2,
};

struct message {
    const uint8_t *at;
    size_t left;
    bool *damaged; /* shared with the messages around it */
};

struct field {
    uint64_t tag;
    uint64_t number; /* of WIRE_BYTES, the length */
    struct message content;
};

static struct message take_bytes(struct message *message, uint64_t length)
{
    if (length > message->left) {
        *message->damaged = true;
        length = 0;
    }
    struct message taken = {message->at, length, message->damaged};
    message->at += length;
    message->left -= length;
    return taken;
}

static uint64_t take_varint(struct message *message)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && message->left > 0; shift += 7) {
        uint8_t byte = *take_bytes(message, 1).at;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return number;
        }
    }
    *message->damaged = true;
    return 0;
}

static bool next_field(struct message *message, struct field *field)
{
    if (message->left == 0) {
        return false;
    }
    *field = (struct field){take_varint(message)};
    enum wire_type type = field->tag % 8;
    if (type == WIRE_VARINT || type == WIRE_BYTES) {
        field->number = take_varint(message);
    } else if (type != WIRE_FIXED_32 && type != WIRE_FIXED_64) {
        *message->damaged = true;
    }
    field->content = take_bytes(message, type == WIRE_BYTES      ? field->number
                                         : type == WIRE_FIXED_32 ? sizeof(uint32_t)
                                         : type == WIRE_FIXED_64 ? sizeof(uint64_t)
                                                                 : 0);
    return !*message->damaged;
}

static uint64_t find_number(struct message message, uint64_t tag, uint64_t fallback)
{
    for (struct field field; next_field(&message, &field);) {
        fallback = field.tag == tag ? field.number : fallback;
    }
    return fallback;
}

static bool read_piece(struct plain_file *file, struct message message, struct error *error)
{
    size_t id = file->pieces.count;
    struct message text = {0};
    float score = 0;
    uint64_t kind = PIECE_NORMAL;
    for (struct field field; next_field(&message, &field);) {
        text = field.tag == PIECE_TEXT ? field.content : text;
        kind = field.tag == PIECE_TYPE ? field.number : kind;
        if (field.tag == PIECE_SCORE) {
            memcpy(&score, field.content.at, sizeof score);
        }
    }
    if (text.left == 0 || text.left > PIECE_LENGTH_LIMIT || isnan(score) ||
        utf8_valid_prefix((const char *)text.at, text.left) < text.left) {
        return error_set(error, "piece %zu must have a score, and 1 to %d bytes of UTF-8", id,
                         PIECE_LENGTH_LIMIT);
    }
    if (kind < PIECE_NORMAL || kind > PIECE_BYTE || kind == PIECE_UNUSED) {
        return error_set(
            error, "piece %zu has the type UNUSED or an unknown one, which is not supported", id);
    }
    *ARRAY_ADD(&file->pieces) =
        (struct plain_piece){file->bytes.length, text.left, (enum piece_kind)kind, score};
    buffer_append(&file->bytes, text.at, text.left);
    return true;
}

/* The fallbacks are the defaults in the .proto file. */
static const char *find_unsupported(struct message trainer, struct message normalizer,
                                    struct message denormalizer)
{
    if (find_number(trainer, TRAINER_MODEL_TYPE, MODEL_TYPE_UNIGRAM) != MODEL_TYPE_BPE) {
        return "a model_type other than BPE, such as UNIGRAM,";
    }
    if (!find_number(trainer, TRAINER_BYTE_FALLBACK, false)) {
        return "a model without byte_fallback";
    }
    if (find_number(trainer, TRAINER_SPACE_AS_SUFFIX, false)) {
        return "treat_whitespace_as_suffix";
    }
    if (find_number(normalizer, NORMALIZER_RULES, 0) > 0 ||
        find_number(denormalizer, NORMALIZER_RULES, 0) > 0) {
        return "a precompiled_charsmap, as for nmt_nfkc,";
    }
    if (find_number(normalizer, NORMALIZER_REMOVES_SPACES, true)) {
        return "remove_extra_whitespaces";
    }
    return find_number(normalizer, NORMALIZER_MARKS_SPACES, true)
               ? NULL
               : "a model without escape_whitespaces";
}

bool sentencepiece_parse(struct plain_file *file, const struct buffer *content, struct error *error)
{
    bool damaged = false;
    struct message model = {(const uint8_t *)buffer_text(content), content->length, &damaged};
    struct message trainer = {0};
    struct message normalizer = {0};
    struct message denormalizer = {0};
    for (struct field field; next_field(&model, &field);) {
        if (field.tag == MODEL_PIECE && !read_piece(file, field.content, error) && !damaged) {
            return false;
        }
        trainer = field.tag == MODEL_TRAINER ? field.content : trainer;
        normalizer = field.tag == MODEL_NORMALIZER ? field.content : normalizer;
        denormalizer = field.tag == MODEL_DENORMALIZER ? field.content : denormalizer;
    }
    const char *unsupported = find_unsupported(trainer, normalizer, denormalizer);
    file->adds_space = find_number(normalizer, NORMALIZER_ADDS_SPACE, true) != 0;
    if (damaged || trainer.at == NULL || normalizer.at == NULL) {
        return error_set(error, "it is not a whole SentencePiece model");
    }
    return unsupported == NULL || error_set(error, "%s is not supported", unsupported);
}
