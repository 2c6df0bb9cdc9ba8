#include "proto/archive/saved_tensors.h"

#include "proto/archive/pickle.h"

enum {
    MAX_NESTING = 16,
    MAX_NAME_BYTES = 1024,
};

struct lister {
    struct context *context;
    struct zip_input file;
    struct zip_reader zip;
    struct span root; /* with its slash */
    uint64_t *starts; /* by entry; 0 until it has passed its checksum */
    uint64_t bytes_checked;
    uint64_t visits_left; /* objects may be shared, so a small pickle can have many paths */
    stored_tensors tensors;
};

static void require(const struct lister *l, bool condition, const char *what_is_wrong) {
    if (!condition) {
        context_fail(l->context, ERROR_INVALID_ARCHIVE, "%s.", what_is_wrong);
    }
}

static const char malformed[] = "A tensor in its pickle is malformed";

static const struct pickled *item(const struct lister *l, const struct pickled *sequence,
                                  uint32_t index) {
    require(l, sequence->kind == PICKLED_SEQUENCE && index < sequence->items.count, malformed);
    return sequence->items.items[index];
}

static sym extent(const struct lister *l, const struct pickled *number) {
    require(l,
            number->kind == PICKLED_INTEGER && number->integer >= 0 &&
                number->integer < INT64_C(1) << 60,
            malformed);
    return number->integer;
}

static const sym *extents(const struct lister *l, const struct pickled *sequence, uint32_t count) {
    require(l, sequence->items.count == count && count <= MAX_RANK, malformed);
    sym *numbers = NEW_ARRAY(l->context, sym, count);
    for (uint32_t i = 0; i < count; i++) {
        numbers[i] = extent(l, item(l, sequence, i));
    }
    return numbers;
}

/* The older dtypes are named by a class of storages. */
static enum dtype dtype_named(const struct pickled *name) {
    static const struct {
        const char *name;
        enum dtype dtype;
    } dtypes[] = {
        {"torch\nBoolStorage", DTYPE_BOOL},
        {"torch\nByteStorage", DTYPE_UINT8},
        {"torch\nCharStorage", DTYPE_INT8},
        {"torch\nShortStorage", DTYPE_INT16},
        {"torch\nIntStorage", DTYPE_INT32},
        {"torch\nLongStorage", DTYPE_INT64},
        {"torch\nHalfStorage", DTYPE_FLOAT16},
        {"torch\nBFloat16Storage", DTYPE_BFLOAT16},
        {"torch\nFloatStorage", DTYPE_FLOAT32},
        {"torch\nDoubleStorage", DTYPE_FLOAT64},
        {"torch\nComplexFloatStorage", DTYPE_COMPLEX64},
        {"torch\nComplexDoubleStorage", DTYPE_COMPLEX128},
        {"torch\nuint16", DTYPE_UINT16},
    };
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        if (span_equal(name->text, span_of(dtypes[i].name))) {
            return dtypes[i].dtype;
        }
    }
    return DTYPE_UNKNOWN;
}

static struct zip_entry find_entry(const struct lister *l, const char *folder, struct span name) {
    struct zip_entry entry = {0};
    require(l,
            name.size <= MAX_NAME_BYTES &&
                zip_reader_find(&l->zip,
                                context_format(l->context, "%.*s%s%.*s", SPAN_ARGS(l->root), folder,
                                               SPAN_ARGS(name))
                                    .data,
                                &entry),
            "It lacks its pickle, or a storage");
    return entry;
}

static void discard(void *data, struct span bytes) {
    (void)data;
    (void)bytes;
}

/* Where the entry's bytes lie in the file. */
static uint64_t start_of(struct lister *l, struct zip_entry entry) {
    if (!l->starts[entry.index] && entry.size) {
        require(l, !entry.compressed && entry.size <= l->file.size - l->bytes_checked,
                "Its storages are compressed, or overlap");
        l->bytes_checked += entry.size;
        l->starts[entry.index] = zip_reader_copy(&l->zip, entry, (struct sink){discard, NULL});
    }
    return l->starts[entry.index];
}

static const struct tensor_type *bytes_at(const struct lister *l, uint64_t start, uint64_t size) {
    static const sym stride = 1;
    struct tensor_type type = {DTYPE_UINT8,
                               .layout = LAYOUT_STRIDED,
                               .rank = 1,
                               .device = &catalog_device,
                               .sizes = COPY_ARRAY(l->context, sym, &(sym){(sym)size}, 1),
                               .strides = &stride,
                               .offset = (sym)start};
    return COPY_ARRAY(l->context, struct tensor_type, &type, 1);
}

/* The arguments are (storage, offset, sizes, strides, requires_grad, hooks), then a dtype if the
 * storage has none, and then perhaps flags for a lazy negation or conjugate. */
static void add_tensor(struct lister *l, struct span name, const struct pickled *arguments,
                       bool has_dtype) {
    const struct pickled *storage = item(l, arguments, 0);
    require(l, storage->kind == PICKLED_PERSISTENT, malformed);
    struct zip_entry entry = find_entry(l, "data/", item(l, storage->arguments, 2)->text);
    uint64_t start = start_of(l, entry);
    struct tensor_type *type = NEW(l->context, struct tensor_type);
    uint32_t rank = item(l, arguments, 2)->items.count;
    *type = (struct tensor_type){
        .dtype = dtype_named(has_dtype ? item(l, arguments, 6) : item(l, storage->arguments, 1)),
        .layout = LAYOUT_STRIDED,
        .rank = rank,
        .device = &catalog_device,
        .sizes = extents(l, item(l, arguments, 2), rank),
        .strides = extents(l, item(l, arguments, 3), rank)};
    uint64_t width = type->dtype ? (uint64_t)dtype_width(type->dtype) : 1;
    type->offset = extent(l, item(l, arguments, 1)) + (sym)(start / width);
    require(l, start % width == 0 && tensor_type_is_countable(type), malformed);
    struct stored_tensor tensor = {name, type, .storage_size = start + entry.size};
    if (!type->dtype) {
        tensor.type = bytes_at(l, start, entry.size);
        tensor.defect = "has a dtype that the runtime lacks. Convert it before the export.";
    } else if (arguments->items.count > 6U + has_dtype) {
        tensor.defect =
            "is a lazy conjugate or negation. Call resolve_conj() or resolve_neg() on it.";
    }
    VECTOR_PUSH(l->context, &l->tensors, tensor);
}

struct span saved_tensors_path(struct context *context, struct span outer, struct span inner) {
    return context_format(context, "%.*s%s%.*s", SPAN_ARGS(outer),
                          outer.size && inner.size ? "." : "", SPAN_ARGS(inner));
}

static bool calls(const struct pickled *object, const char *function) {
    return object->kind == PICKLED_CALL && span_equal(object->text, span_of(function));
}

static void visit(struct lister *l, struct span name, const struct pickled *object, uint32_t depth);

/* The arguments are (function, class, the function's arguments, attributes). A plain tensor with
 * attributes is saved so too. A subclass that only wraps others has no bytes of its own. */
static void visit_subclass(struct lister *l, struct span name, const struct pickled *arguments,
                           uint32_t depth) {
    uint32_t index = l->tensors.count;
    struct pickled call = {PICKLED_CALL, .text = item(l, arguments, 0)->text,
                           .arguments = item(l, arguments, 2)};
    visit(l, name, &call, depth);
    if (span_equal(item(l, arguments, 1)->text, SPAN("torch\nTensor"))) {
        return;
    }
    if (index == l->tensors.count) {
        VECTOR_PUSH(l->context, &l->tensors,
                    ((struct stored_tensor){name, .type = bytes_at(l, 0, 0)}));
    }
    l->tensors.items[index].defect =
        "is a tensor subclass whose meaning lies in its Python code. Call run_decompositions({}) on the program before it is saved, or use dealias.lower.";
    visit(l, name, item(l, arguments, 3), depth);
}

static void visit(struct lister *l, struct span name, const struct pickled *object,
                  uint32_t depth) {
    context_poll(l->context);
    require(l, depth < MAX_NESTING && l->visits_left-- > 0,
            "Its pickle nests too deep, or repeats itself too often");
    const struct pickled *arguments = object->arguments;
    if (calls(object, "torch._utils\n_rebuild_tensor_v2") ||
        calls(object, "torch._utils\n_rebuild_tensor_v3")) {
        add_tensor(l, name, arguments, calls(object, "torch._utils\n_rebuild_tensor_v3"));
    } else if (calls(object, "torch._utils\n_rebuild_parameter") ||
               calls(object, "torch._utils\n_rebuild_parameter_with_state")) {
        visit(l, name, item(l, arguments, 0), depth + 1);
    } else if (calls(object, "torch._tensor\n_rebuild_from_type_v2")) {
        visit_subclass(l, name, arguments, depth + 1);
    } else if (object->kind == PICKLED_DICTIONARY || calls(object, "collections\nOrderedDict")) {
        for (uint32_t i = 0; i + 1 < object->items.count; i += 2) {
            struct span key = object->items.items[i]->text;
            require(l, name.size + key.size <= MAX_NAME_BYTES, "A name in its pickle is too long");
            visit(l, saved_tensors_path(l->context, name, key), object->items.items[i + 1],
                  depth + 1);
        }
    }
}

static void list(void *data) {
    struct lister *l = data;
    zip_reader_open(l->context, &l->zip, l->file);
    require(l, l->zip.entry_count > 0, "It is empty");
    struct span first = zip_reader_entry(&l->zip, 0).name;
    l->root = context_format(l->context, "%.*s/", (int)strcspn(first.data, "/"), first.data);
    l->starts = NEW_ARRAY(l->context, uint64_t, l->zip.entry_count);
    struct zip_entry entry = find_entry(l, "", SPAN("data.pkl"));
    require(l, entry.size <= MAX_PICKLE_BYTES && entry.size <= l->file.size,
            "Its pickle is over 16 MB, or compressed");
    l->visits_left = entry.size;
    visit(l, SPAN(""), pickle_read(l->context, zip_reader_load(&l->zip, entry)), 0);
}

stored_tensors saved_tensors_list(struct context *context, struct zip_input file) {
    struct lister lister = {context, .file = file};
    bool is_read = context_run(context, list, &lister);
    zip_reader_close(&lister.zip);
    if (!is_read) {
        context_unwind(context);
    }
    return lister.tensors;
}
