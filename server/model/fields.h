/* Tensors that hold a matrix of 4-bit or 8-bit fields, in any of the ways that packers lay them. */
#ifndef WEIR_MODEL_FIELDS_H
#define WEIR_MODEL_FIELDS_H

#include "server/model/safetensors.h"
#include "server/model/workspace.h"

struct field_layout {
    const char *suffix; /* of the tensor's name */
    enum dtype dtype;   /* of an element, which holds one field or several */
    bool transposed;    /* stored as [columns][rows] */
    bool packs_rows;    /* an element's fields are of consecutive rows, not columns */
    bool is_signed;
    const uint8_t *nibbles; /* the nibble that holds each 4-bit field; NULL for the lowest first */
};

struct fields {
    const struct field_layout *layout;
    const struct stored_tensor *stored;
    int32_t rows;
    int32_t columns;
    int bits;
    bool less_one; /* 1 was taken from each field, borrowing from the next one in the element */
};

/* Whether the stored tensor has the shape of so many fields. */
bool fields_fit(const struct fields *fields);

/* A byte for each field, row after row. Signed ones come with half their range added. */
uint8_t *fields_read(const struct fields *fields, struct workspace *workspace);

#endif
