/* Reads quantization_config. The width of the codes and the layers that were left alone show in the
 * tensors, so this mostly refuses what would give those tensors another meaning. */
#include "lib/base/text.h"
#include "server/model/config_parts.h"

#include <strings.h>

static bool read_bits(const cJSON *json, const char *key, struct packing_config *packing,
                      struct error *error)
{
    double bits = json_get_number(json, key, 4);
    packing->bits = bits == 4 ? 4 : 8;
    return bits == 4 || bits == 8 ||
           error_set(error, "%s %g is not supported, only 4 and 8", key, bits);
}

static bool check_unset(const cJSON *json, const char *key, const char *meaning,
                        struct error *error)
{
    return config_is_unset(json_get(json, key)) ||
           error_set(error, "%s is not supported: it asks for %s", key, meaning);
}

/* 0 for anything but a size, such as the -1 that stands for a whole row. */
static int32_t block_size(const cJSON *item)
{
    int64_t size;
    return json_integer(item, &size) && size > 0 && size <= INT32_MAX ? (int32_t)size : 0;
}

static void read_block(const cJSON *sizes, struct packing_config *packing)
{
    packing->block_rows = block_size(cJSON_GetArrayItem(sizes, 0));
    packing->block_columns = block_size(cJSON_GetArrayItem(sizes, 1));
}

static bool read_awq(const cJSON *json, struct packing_config *packing, struct error *error)
{
    const cJSON *version = json_get(json, "version");
    version = version != NULL ? version : json_get(json, "format");
    const char *text = cJSON_GetStringValue(version);
    packing->needs_zeros = true;
    packing->block_columns = block_size(json_get(json, "group_size"));
    return ((text != NULL && strcasecmp(text, "gemm") == 0) ||
            config_require_text(version, "version", "gemm", error)) &&
           read_bits(json, "bits", packing, error) &&
           (packing->bits == 4 || error_set(error, "bits must be 4 for AWQ"));
}

static bool read_gptq(const cJSON *json, struct packing_config *packing, struct error *error)
{
    const cJSON *format = json_get(json, "checkpoint_format");
    format = format != NULL ? format : json_get(json, "format");
    packing->needs_zeros = true;
    packing->symmetric = json_get_bool(json, "sym", false);
    packing->zeros_less_one = !text_equal(cJSON_GetStringValue(format), "gptq_v2");
    packing->block_columns = block_size(json_get(json, "group_size"));
    return (!packing->zeros_less_one ||
            config_require_text(format, "checkpoint_format", "gptq", error)) &&
           read_bits(json, "bits", packing, error) &&
           check_unset(json, "is_marlin_format", "Marlin's layout", error) &&
           check_unset(json, "rotation", "rotated weights", error) &&
           check_unset(json, "adapter", "an adapter", error);
}

static bool check_compression(const cJSON *json, struct error *error)
{
    static const char *const formats[] = {"pack-quantized", "int-quantized", "float-quantized",
                                          "naive-quantized", "mixed-precision"};
    const char *format = json_get_text(json, "format");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (format == NULL || text_equal(format, formats[i])) {
            return true;
        }
    }
    return error_set(error,
                     "format \"%.80s\" is not supported, only pack-, int-, float- and "
                     "naive-quantized",
                     format);
}

static bool read_compressed_tensors(const cJSON *json, struct packing_config *packing,
                                    struct error *error)
{
    const cJSON *group;
    packing->needs_zeros = true;
    cJSON_ArrayForEach (group, json_get(json, "config_groups")) {
        const cJSON *weights = json_get(group, "weights");
        if (!check_compression(group, error) || !read_bits(weights, "num_bits", packing, error)) {
            return false;
        }
        if (text_equal(json_get_text(weights, "type"), "float") &&
            json_get_number(weights, "num_bits", 8) != 8) {
            return error_set(error, "FP4 weights are not supported");
        }
        packing->needs_zeros &= !json_get_bool(weights, "symmetric", true);
        if (packing->block_columns == 0) {
            read_block(json_get(weights, "block_structure"), packing);
        }
        if (packing->block_columns == 0) {
            packing->block_columns = block_size(json_get(weights, "group_size"));
        }
    }
    return check_compression(json, error) &&
           check_unset(json, "transform_config", "rotated weights", error) &&
           config_require_text(json_get(json_get(json, "sparsity_config"), "format"),
                               "sparsity_config's format", "dense", error);
}

static bool read_fp8(const cJSON *json, struct packing_config *packing, struct error *error)
{
    packing->bits = 8;
    read_block(json_get(json, "weight_block_size"), packing);
    return config_require_text(json_get(json, "fmt"), "fmt", "e4m3", error);
}

static const struct {
    const char *method;
    enum packer packer;
    bool (*read)(const cJSON *json, struct packing_config *packing, struct error *error);
} methods[] = {
    {"awq", PACKER_AWQ, read_awq},
    {"gptq", PACKER_GPTQ, read_gptq},
    {"compressed-tensors", PACKER_COMPRESSED_TENSORS, read_compressed_tensors},
    {"fp8", PACKER_FP8, read_fp8},
};

bool config_read_packing(const cJSON *json, struct packing_config *packing, struct error *error)
{
    if (!config_is_unset(json_get(json, "quantization_bit"))) {
        packing->packer = PACKER_CHATGLM;
        return read_bits(json, "quantization_bit", packing, error);
    }
    const cJSON *settings = json_get(json, "quantization_config");
    const cJSON *older = json_get(json, "compression_config");
    settings = settings == NULL && json_get(older, "quant_method") != NULL ? older : settings;
    if (settings == NULL || config_is_unset(settings)) {
        return true;
    }
    const char *method = json_get_text(settings, "quant_method");
    for (size_t i = 0; method != NULL && i < COUNT_OF(methods); i++) {
        if (strcasecmp(method, methods[i].method) == 0) {
            packing->packer = methods[i].packer;
            return methods[i].read(settings, packing, error) ||
                   error_wrap(error, "%s", settings->string);
        }
    }
    return error_set(error,
                     "%s: quant_method \"%.80s\" is not supported, only awq, gptq, "
                     "compressed-tensors and fp8",
                     settings->string, method != NULL ? method : "");
}
