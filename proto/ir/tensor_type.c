#include "proto/ir/tensor_type.h"

#include "proto/ir/quantization.h"

static const struct dtype_facts {
    const char *name;
    int64_t width;
    enum dtype_category category;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", 1, CATEGORY_BOOL},
    [DTYPE_UINT8] = {"u8", 1, CATEGORY_INTEGER},
    [DTYPE_UINT16] = {"u16", 2, CATEGORY_INTEGER},
    [DTYPE_UINT32] = {"u32", 4, CATEGORY_INTEGER},
    [DTYPE_UINT64] = {"u64", 8, CATEGORY_INTEGER},
    [DTYPE_INT8] = {"i8", 1, CATEGORY_INTEGER},
    [DTYPE_INT16] = {"i16", 2, CATEGORY_INTEGER},
    [DTYPE_INT32] = {"i32", 4, CATEGORY_INTEGER},
    [DTYPE_INT64] = {"i64", 8, CATEGORY_INTEGER},
    [DTYPE_FLOAT8_E4M3FN] = {"f8e4m3fn", 1, CATEGORY_FLOATING},
    [DTYPE_FLOAT8_E5M2] = {"f8e5m2", 1, CATEGORY_FLOATING},
    [DTYPE_FLOAT8_E4M3FNUZ] = {"f8e4m3fnuz", 1, CATEGORY_FLOATING},
    [DTYPE_FLOAT8_E5M2FNUZ] = {"f8e5m2fnuz", 1, CATEGORY_FLOATING},
    [DTYPE_FLOAT8_E8M0FNU] = {"f8e8m0fnu", 1, CATEGORY_FLOATING},
    [DTYPE_FLOAT16] = {"f16", 2, CATEGORY_FLOATING},
    [DTYPE_BFLOAT16] = {"bf16", 2, CATEGORY_FLOATING},
    [DTYPE_FLOAT32] = {"f32", 4, CATEGORY_FLOATING},
    [DTYPE_FLOAT64] = {"f64", 8, CATEGORY_FLOATING},
    [DTYPE_COMPLEX32] = {"c32", 4, CATEGORY_COMPLEX},
    [DTYPE_COMPLEX64] = {"c64", 8, CATEGORY_COMPLEX},
    [DTYPE_COMPLEX128] = {"c128", 16, CATEGORY_COMPLEX},
};

static const struct dtype_facts *facts(enum dtype dtype) {
    return &dtypes[(unsigned)dtype < DTYPE_COUNT ? dtype : DTYPE_UNKNOWN];
}

const char *dtype_name(enum dtype dtype) {
    return facts(dtype)->name;
}

int64_t dtype_width(enum dtype dtype) {
    return facts(dtype)->width;
}

enum dtype_category dtype_category(enum dtype dtype) {
    return facts(dtype)->category;
}

enum dtype dtype_to_real(enum dtype dtype) {
    bool complex = dtype >= DTYPE_COMPLEX32 && dtype <= DTYPE_COMPLEX128;
    return complex ? DTYPE_FLOAT16 + (dtype - DTYPE_COMPLEX32) : dtype;
}

enum dtype dtype_to_complex(enum dtype dtype) {
    bool real = dtype >= DTYPE_FLOAT16 && dtype <= DTYPE_FLOAT64;
    return real ? DTYPE_COMPLEX32 + (dtype - DTYPE_FLOAT16) : dtype;
}

bool device_equal(const struct device *a, const struct device *b) {
    return a == b || (a->index == b->index && span_equal(a->type, b->type));
}

bool tensor_type_same_sizes(const struct tensor_type *a, const struct tensor_type *b) {
    if (a->rank != b->rank) {
        return false;
    }
    for (uint32_t d = 0; d < a->rank; d++) {
        if (a->sizes[d] != b->sizes[d]) {
            return false;
        }
    }
    return true;
}

bool tensor_type_interchangeable(const struct tensor_type *a, const struct tensor_type *b) {
    return a == b || (a->dtype == b->dtype && a->layout == b->layout &&
                      tensor_type_same_sizes(a, b) && device_equal(a->device, b->device) &&
                      quantization_equal(a->quantization, b->quantization));
}

bool tensor_type_equal(const struct tensor_type *a, const struct tensor_type *b) {
    bool equal = a->rank == b->rank && a->dtype == b->dtype && a->layout == b->layout &&
                 a->requires_grad == b->requires_grad && a->offset == b->offset;
    for (uint32_t d = 0; equal && d < a->rank; d++) {
        equal = a->sizes[d] == b->sizes[d] && a->strides[d] == b->strides[d];
    }
    return equal && device_equal(a->device, b->device) && a->quantization == b->quantization;
}

uint64_t tensor_type_hash(const struct tensor_type *type) {
    uint64_t sum = (uint64_t)type->offset;
    for (uint32_t d = 0; d < type->rank; d++) {
        sum = sum * 8191 + (uint64_t)type->sizes[d] * 127 + (uint64_t)type->strides[d];
    }
    return hash_mix(type->dtype, sum);
}

sym tensor_type_count(struct sym_table *syms, const struct tensor_type *type) {
    return sym_product(syms, type->sizes, type->rank);
}

static int64_t constant_or(sym s, int64_t least) {
    return s > least ? s : least;
}

bool tensor_type_is_countable(const struct tensor_type *type) {
    int64_t bytes = constant_or(dtype_width(type->dtype), 1);
    int64_t width = bytes;
    int64_t last = constant_or(type->offset, 0);
    for (uint32_t d = 0; d < type->rank; d++) {
        int64_t size = constant_or(type->sizes[d], 1);
        int64_t reach;
        if (__builtin_mul_overflow(bytes, size, &bytes) ||
            __builtin_mul_overflow(size - 1, constant_or(type->strides[d], 0), &reach) ||
            __builtin_add_overflow(last, reach, &last)) {
            return false;
        }
    }
    return last < INT64_MAX / width;
}
