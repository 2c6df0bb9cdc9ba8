/* What the export format records of a tensor. Enumerators have the format's numbers. */
#ifndef DEALIAS_PROTO_IR_TENSOR_TYPE_H
#define DEALIAS_PROTO_IR_TENSOR_TYPE_H

#include "proto/ir/sym.h"

enum {
    MAX_RANK = 32
};

/* Other numbers may arrive from a newer PyTorch. They are carried along, and have width 0. */
enum dtype {
    DTYPE_UNKNOWN = 0,
    DTYPE_UINT8 = 1,
    DTYPE_INT8 = 2,
    DTYPE_INT16 = 3,
    DTYPE_INT32 = 4,
    DTYPE_INT64 = 5,
    DTYPE_FLOAT16 = 6,
    DTYPE_FLOAT32 = 7,
    DTYPE_FLOAT64 = 8,
    DTYPE_COMPLEX32 = 9,
    DTYPE_COMPLEX64 = 10,
    DTYPE_COMPLEX128 = 11,
    DTYPE_BOOL = 12,
    DTYPE_BFLOAT16 = 13,
    DTYPE_UINT16 = 28,
    DTYPE_FLOAT8_E4M3FN = 29,
    DTYPE_FLOAT8_E5M2 = 30,
    DTYPE_FLOAT8_E4M3FNUZ = 31,
    DTYPE_FLOAT8_E5M2FNUZ = 32,
    DTYPE_FLOAT8_E8M0FNU = 33,
    DTYPE_UINT32 = 34,
    DTYPE_UINT64 = 35,
    DTYPE_COUNT,
};

/* In the order in which PyTorch promotes. */
enum dtype_category {
    CATEGORY_BOOL,
    CATEGORY_INTEGER,
    CATEGORY_FLOATING,
    CATEGORY_COMPLEX,
};

enum memory_format {
    MEMORY_CONTIGUOUS = 1,
    MEMORY_CHANNELS_LAST = 2,
    MEMORY_CHANNELS_LAST_3D = 3,
    MEMORY_PRESERVE = 4,
};

enum {
    LAYOUT_STRIDED = 7
};

struct device {
    struct span type;
    int64_t index; /* -1 for none */
};

/* Immutable, and shared between values. */
struct tensor_type {
    enum dtype dtype;
    uint8_t layout;
    bool requires_grad;
    bool recorded; /* by PyTorch, in the input program; false in a type that a pass made */
    uint32_t rank;
    const sym *sizes;
    const sym *strides; /* `rank` of them; zeros for a layout that has none */
    sym offset;
    const struct device *device;
    const struct quantization *quantization; /* NULL unless its integers stand for reals */
    struct span extra; /* members of its metadata that we do not know, as in graph.h */
};

/* "f32", "i64", "bool"; NULL for a number that we do not know. */
const char *dtype_name(enum dtype dtype);
int64_t dtype_width(enum dtype dtype);
enum dtype_category dtype_category(enum dtype dtype);

/* The dtype of a complex number's parts, and the reverse. Others are returned as they are. */
enum dtype dtype_to_real(enum dtype dtype);
enum dtype dtype_to_complex(enum dtype dtype);

bool device_equal(const struct device *a, const struct device *b);

bool tensor_type_same_sizes(const struct tensor_type *a, const struct tensor_type *b);

/* The same dtype, sizes and device: all that a tensor's logical contents need. */
bool tensor_type_interchangeable(const struct tensor_type *a, const struct tensor_type *b);

/* Whether the two would have the same record. */
bool tensor_type_equal(const struct tensor_type *a, const struct tensor_type *b);
uint64_t tensor_type_hash(const struct tensor_type *type);

sym tensor_type_count(struct sym_table *syms, const struct tensor_type *type);

/* Whether 63 bits count its bytes, and those of the storage that it spans. An empty or symbolic
 * dimension counts as one, since the product of the others is needed too. */
bool tensor_type_is_countable(const struct tensor_type *type);

#endif
