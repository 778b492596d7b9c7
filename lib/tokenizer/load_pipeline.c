/* Reads the steps around the model. Each kind that is supported is a row of one table. */
#include "lib/base/text.h"
#include "lib/tokenizer/load.h"
#include "lib/tokenizer/spaces.h"

struct reader {
    struct tokenizer *tokenizer;
    struct error *error;
    bool has_bytes;    /* the ByteLevel pre-tokenizer has been read */
    bool has_splitter; /* that, Split or Digits */
    bool has_frame;
    const char *marks_decoder; /* the type of a step that is right only for SentencePiece */
};

static bool read_nfc(struct reader *reader, const cJSON *step UNUSED)
{
    reader->tokenizer->normalizes = true;
    return true;
}

static bool add_splitter(struct reader *reader, const char *pattern)
{
    if (reader->has_bytes) {
        return error_set(reader->error, "a pre_tokenizer after ByteLevel is not supported");
    }
    reader->has_splitter = true;
    return pattern == NULL || tokenizer_add_splitter(reader->tokenizer, pattern, reader->error);
}

static bool read_split(struct reader *reader, const cJSON *step)
{
    const char *pattern = json_get_text(json_get(step, "pattern"), "Regex");
    const char *behavior = json_get_text(step, "behavior");
    if (pattern == NULL) {
        return error_set(reader->error, "a Split whose pattern is not a Regex is not supported");
    }
    if (!text_equal(behavior, "Isolated")) {
        return error_set(reader->error, "the Split behavior %s is not supported, only Isolated",
                         behavior != NULL ? behavior : "null");
    }
    return add_splitter(reader, pattern);
}

static bool read_digits(struct reader *reader, const cJSON *step)
{
    return add_splitter(reader,
                        json_get_bool(step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+");
}

static bool read_byte_level(struct reader *reader, const cJSON *step)
{
    if (json_get_bool(step, "add_prefix_space", false)) {
        return error_set(reader->error, "ByteLevel with add_prefix_space is not supported");
    }
    bool added =
        add_splitter(reader, json_get_bool(step, "use_regex", true) ? BYTE_LEVEL_PATTERN : NULL);
    reader->has_bytes = true;
    return added;
}

static bool set_spacing(struct reader *reader, enum spacing spacing, const char *type,
                        const char *mark)
{
    if (!text_equal(mark, SPACE_MARK) || reader->tokenizer->spacing != SPACING_NONE) {
        return error_set(reader->error,
                         "%s is supported only to write spaces as " SPACE_MARK ", once", type);
    }
    reader->tokenizer->spacing = spacing;
    return true;
}

static bool read_prepend(struct reader *reader, const cJSON *step)
{
    struct tokenizer *tokenizer = reader->tokenizer;
    if (!text_equal(json_get_text(step, "prepend"), SPACE_MARK) || tokenizer->spaces_added_tokens) {
        return error_set(reader->error, "Prepend is supported only for one " SPACE_MARK);
    }
    tokenizer->spaces_added_tokens = true;
    tokenizer->leading_space = LEADING_ALWAYS;
    return true;
}

static bool read_replace(struct reader *reader, const cJSON *step)
{
    bool of_spaces = text_equal(json_get_text(json_get(step, "pattern"), "String"), " ");
    return set_spacing(reader, SPACING_OF_TEXT, "Replace",
                       of_spaces ? json_get_text(step, "content") : NULL);
}

static bool read_metaspace(struct reader *reader, const cJSON *step)
{
    const char *scheme = json_get_text(step, "prepend_scheme");
    bool never = text_equal(scheme, "never") || !json_get_bool(step, "add_prefix_space", true);
    reader->tokenizer->leading_space = never                         ? LEADING_NEVER
                                       : text_equal(scheme, "first") ? LEADING_FIRST
                                                                     : LEADING_ALWAYS;
    return set_spacing(reader, SPACING_OF_WORDS, "Metaspace", json_get_text(step, "replacement")) &&
           (!json_get_bool(step, "split", true) ||
            tokenizer_split_at_spaces(reader->tokenizer, true, reader->error));
}

static bool read_marks_decoder(struct reader *reader, const cJSON *step)
{
    reader->marks_decoder = json_get_text(step, "type");
    bool unmarks = text_equal(json_get_text(json_get(step, "pattern"), "String"), SPACE_MARK) &&
                   text_equal(json_get_text(step, "content"), " ");
    return unmarks || !text_equal(reader->marks_decoder, "Replace") ||
           error_set(reader->error,
                     "the decoder Replace is supported only from " SPACE_MARK " to a space");
}

static bool read_frame(struct reader *reader, const cJSON *step)
{
    struct tokenizer *tokenizer = reader->tokenizer;
    if (reader->has_frame) {
        return error_set(reader->error, "a second TemplateProcessing is not supported");
    }
    reader->has_frame = true;
    int sequences = 0;
    const cJSON *single = json_get(step, "single");
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, single) {
        if (json_get(part, "Sequence") != NULL) {
            sequences++;
            continue;
        }
        const char *name = json_get_text(json_get(part, "SpecialToken"), "id");
        const cJSON *ids = json_get(json_get(json_get(step, "special_tokens"), name), "ids");
        if (!cJSON_IsArray(ids)) {
            return error_set(reader->error, "TemplateProcessing names a token without ids");
        }
        struct token_list *frame =
            sequences == 0 ? &tokenizer->frame_before : &tokenizer->frame_after;
        const cJSON *item = NULL;
        cJSON_ArrayForEach (item, ids) {
            int64_t id = 0;
            if (!json_integer(item, &id) || id < 0 || id > INT32_MAX) {
                return error_set(reader->error, "TemplateProcessing has a bad id for %s", name);
            }
            *ARRAY_ADD(frame) = (int32_t)id;
        }
    }
    return sequences == 1 ||
           error_set(reader->error, "TemplateProcessing must hold the text exactly once");
}

static const struct step_kind {
    const char *stage;
    const char *type;
    bool (*read)(struct reader *reader, const cJSON *step); /* NULL: it does not affect ids */
} STEP_KINDS[] = {
    {"normalizer", "NFC", read_nfc},
    {"normalizer", "Prepend", read_prepend},
    {"normalizer", "Replace", read_replace},
    {"pre_tokenizer", "Metaspace", read_metaspace},
    {"pre_tokenizer", "Split", read_split},
    {"pre_tokenizer", "Digits", read_digits},
    {"pre_tokenizer", "ByteLevel", read_byte_level},
    {"post_processor", "TemplateProcessing", read_frame},
    {"post_processor", "ByteLevel", NULL},
    {"decoder", "ByteLevel", NULL},
    {"decoder", "ByteFallback", read_marks_decoder},
    {"decoder", "Fuse", read_marks_decoder},
    {"decoder", "Metaspace", read_marks_decoder},
    {"decoder", "Replace", read_marks_decoder},
    {"decoder", "Strip", read_marks_decoder},
};

static const struct stage {
    const char *name;
    const char *members; /* where a Sequence keeps its steps */
} STAGES[] = {
    {"normalizer", "normalizers"},
    {"pre_tokenizer", "pretokenizers"},
    {"post_processor", "processors"},
    {"decoder", "decoders"},
};

static bool read_step(struct reader *reader, const struct stage *stage, const cJSON *step)
{
    const char *type = json_get_text(step, "type");
    if (text_equal(type, "Sequence")) {
        const cJSON *members = json_get(step, stage->members);
        const cJSON *member = NULL;
        cJSON_ArrayForEach (member, members) {
            if (!read_step(reader, stage, member)) {
                return false;
            }
        }
        return true;
    }
    for (const struct step_kind *kind = STEP_KINDS; kind < STEP_KINDS + COUNT_OF(STEP_KINDS);
         kind++) {
        if (text_equal(kind->stage, stage->name) && text_equal(kind->type, type)) {
            return kind->read == NULL || kind->read(reader, step);
        }
    }
    return error_set(reader->error, "the %s %s is not supported", stage->name,
                     type != NULL ? type : "without a type");
}

/* The steps of byte-level BPE and those of SentencePiece's do not mix. */
static bool check_form(const struct reader *reader)
{
    const struct tokenizer *tokenizer = reader->tokenizer;
    if (tokenizer->spaces_added_tokens && tokenizer->spacing != SPACING_OF_TEXT) {
        return error_set(reader->error, "the normalizer Prepend is not supported without Replace");
    }
    if (tokenizer->spacing != SPACING_NONE) {
        return (!reader->has_splitter && !tokenizer->normalizes) ||
               error_set(reader->error, "NFC, Split, Digits and ByteLevel are not supported beside "
                                        "Replace or Metaspace");
    }
    if (!reader->has_bytes) {
        return error_set(reader->error, "it has no ByteLevel or Metaspace pre_tokenizer, and no "
                                        "Replace normalizer for spaces");
    }
    return reader->marks_decoder == NULL ||
           error_set(reader->error, "the decoder %s is not supported after ByteLevel",
                     reader->marks_decoder);
}

bool tokenizer_read_pipeline(struct tokenizer *tokenizer, const cJSON *root, struct error *error)
{
    struct reader reader = {tokenizer, error};
    for (size_t i = 0; i < COUNT_OF(STAGES); i++) {
        const cJSON *step = json_get(root, STAGES[i].name);
        if (step != NULL && !read_step(&reader, &STAGES[i], step)) {
            return false;
        }
    }
    return check_form(&reader);
}
