#include "proto/pte/file.h"

#include "proto/pte/data_file.h"
#include "proto/pte/flatbuffer.h"

enum {
    SHAPE_STATIC = 0,
    SHAPE_BOUNDED = 1,
    DATA_IN_SEGMENT = 1,
    LOCATION_EXTERNAL = 1,

    /* The tags of `InstructionArguments`. */
    TAG_KERNEL_CALL = 1,
    TAG_DELEGATE_CALL = 2,
    TAG_MOVE_CALL = 3,
    TAG_JUMP_FALSE = 4,
};

/* Follows the offset of the root. */
struct __attribute__((packed)) file_header {
    char identifier[4];
    char magic[4];
    uint32_t size; /* from `magic` on */
    uint64_t program_size;
    uint64_t segment_base;
    uint64_t segment_bytes;
};

struct file_writer {
    struct context *context;
    struct flat flat;
    struct bundle *segments;
    struct bundle *constants;
    struct bundle *initial_state;
    struct data_file external;
    uint64_t slack; /* after the state and the constants */
    struct name_set keys;
    VECTOR(struct named_data) named_data; /* parallel to `keys` */
    VECTOR(uint32_t) named_constants;     /* parts of `constants` that are segments too */
};

int pte_scalar_type(enum dtype dtype) {
    if (dtype >= DTYPE_UINT8 && dtype <= DTYPE_BOOL) {
        return (int)dtype - 1;
    }
    switch (dtype) {
    case DTYPE_BFLOAT16:
        return 15;
    case DTYPE_UINT16:
        return 27;
    case DTYPE_UINT32:
        return 28;
    case DTYPE_UINT64:
        return 29;
    default:
        return -1;
    }
}

/* ---- Slots ---- */

static flat_ref write_slots(struct file_writer *writer, const slot_list *slots) {
    return flat_vector(&writer->flat, slots->items, slots->count, sizeof(slot_id));
}

static flat_ref write_tensor(struct file_writer *writer, const struct schedule *method,
                             const struct tensor_slot *tensor) {
    struct flat *flat = &writer->flat;
    uint8_t order[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < tensor->rank; d++) {
        order[d] = (uint8_t)tensor_dim_order(tensor, d);
    }
    struct flat_field data = FLAT_ABSENT;
    flat_ref extra = 0;
    if (tensor->contents && tensor->contents->is_external && !tensor->buffer &&
        tensor->contents->size) {
        const char *key =
            data_file_add_tensor(&writer->external, tensor, pte_scalar_type(tensor->dtype));
        flat_ref name = flat_string(flat, span_of(key));
        extra = FLAT_TABLE(flat, FLAT_ABSENT, flat_object(name), flat_int(1, LOCATION_EXTERNAL));
    } else if (tensor->contents) {
        struct bundle *segment = tensor->buffer ? writer->initial_state : writer->constants;
        data = flat_int(4, 1 + bundle_add(segment, tensor->contents, TENSOR_ALIGNMENT));
    }
    flat_ref allocation = 0;
    if (tensor->buffer && !tensor->is_pointed) {
        struct address address = tensor_address(tensor);
        uint32_t arena = address.arena == ARENA_STATE ? method->state_arena : ARENA_ACTIVATIONS;
        allocation = FLAT_TABLE(flat, flat_int(4, arena), flat_int(4, (uint32_t)address.offset),
                                flat_int(4, (uint32_t)(address.offset >> 32)));
    }
    flat_ref sizes = flat_vector(flat, tensor->sizes, tensor->rank, sizeof *tensor->sizes);
    flat_ref dim_order = flat_vector(flat, order, tensor->rank, sizeof *order);
    return FLAT_TABLE(
        flat, flat_int(1, pte_scalar_type(tensor->dtype)), FLAT_ABSENT, flat_object(sizes),
        flat_object(dim_order), FLAT_ABSENT, data, flat_object(allocation), FLAT_ABSENT,
        flat_int(1, tensor->is_dynamic ? SHAPE_BOUNDED : SHAPE_STATIC), flat_object(extra));
}

/* The one field of any slot but a tensor. */
static struct flat_field slot_field(struct file_writer *writer, const struct slot *slot) {
    struct flat *flat = &writer->flat;
    switch (slot->kind) {
    case SLOT_INT:
        return flat_int(8, slot->integer);
    case SLOT_BOOL:
        return flat_int(1, slot->integer);
    case SLOT_DOUBLE:
        return flat_double(slot->real);
    case SLOT_STRING:
        return flat_object(flat_string(flat, (struct span){slot->text, slot->count}));
    case SLOT_INT_LIST: {
        int64_t *wide = NEW_ARRAY(writer->context, int64_t, slot->count);
        for (uint32_t i = 0; i < slot->count; i++) {
            wide[i] = slot->slots[i];
        }
        return flat_object(flat_vector(flat, wide, slot->count, sizeof *wide));
    }
    case SLOT_DOUBLE_LIST:
        return flat_object(flat_vector(flat, slot->reals, slot->count, sizeof *slot->reals));
    case SLOT_BOOL_LIST:
        return flat_object(flat_vector(flat, slot->truths, slot->count, sizeof *slot->truths));
    case SLOT_TENSOR_LIST:
    case SLOT_OPTIONAL_TENSOR_LIST:
        return flat_object(flat_vector(flat, slot->slots, slot->count, sizeof *slot->slots));
    default:
        return FLAT_ABSENT;
    }
}

static flat_ref write_values(struct file_writer *writer, const struct schedule *method) {
    struct flat *flat = &writer->flat;
    flat_ref *values = NEW_ARRAY(writer->context, flat_ref, method->slots.count);
    for (uint32_t i = 0; i < method->slots.count; i++) {
        const struct slot *slot = &method->slots.items[i];
        context_poll(writer->context);
        flat_ref value = slot->kind == SLOT_TENSOR ? write_tensor(writer, method, slot->tensor)
                                                   : FLAT_TABLE(flat, slot_field(writer, slot));
        values[i] = FLAT_TABLE(flat, flat_int(1, slot->kind), flat_object(value));
    }
    return flat_objects(flat, values, method->slots.count);
}

/* ---- Instructions ---- */

static flat_ref write_operators(struct file_writer *writer, const struct name_set *kernels) {
    struct flat *flat = &writer->flat;
    flat_ref *operators = NEW_ARRAY(writer->context, flat_ref, kernels->names.count);
    for (uint32_t i = 0; i < kernels->names.count; i++) {
        struct span rest = kernels->names.items[i];
        flat_ref name = flat_string(flat, span_take_until(&rest, '.'));
        flat_ref overload = flat_string(flat, rest);
        operators[i] = FLAT_TABLE(flat, flat_object(name), flat_object(overload));
    }
    return flat_objects(flat, operators, kernels->names.count);
}

static flat_ref write_chain(struct file_writer *writer, const struct schedule *method,
                            struct name_set *kernels) {
    struct flat *flat = &writer->flat;
    const uint32_t *numbers = schedule_number_instructions(method);
    flat_ref *written = NEW_ARRAY(writer->context, flat_ref, method->instructions.count);
    for (uint32_t i = 0; i < method->instructions.count; i++) {
        const struct instruction *instruction = &method->instructions.items[i];
        const struct call *call = instruction_call(instruction);
        if (!instruction_runs(instruction)) {
            continue;
        }
        int64_t tag = TAG_JUMP_FALSE;
        flat_ref details;
        if (instruction->kind == INSTRUCTION_JUMP_IF_FALSE) {
            details = FLAT_TABLE(flat, flat_int(4, call->arguments.items[0]),
                                 flat_int(4, numbers[instruction->target]));
        } else if (instruction->kind == INSTRUCTION_MOVE) {
            tag = TAG_MOVE_CALL;
            details = FLAT_TABLE(flat, flat_int(4, call->arguments.items[0]),
                                 flat_int(4, call->arguments.items[1]));
        } else {
            tag = instruction->kind == INSTRUCTION_KERNEL ? TAG_KERNEL_CALL : TAG_DELEGATE_CALL;
            uint32_t callee = tag == TAG_KERNEL_CALL
                                  ? name_set_intern(writer->context, kernels, span_of(call->kernel))
                                  : instruction->target;
            flat_ref arguments = write_slots(writer, &call->arguments);
            details = FLAT_TABLE(flat, flat_int(4, callee), flat_object(arguments));
        }
        written[numbers[i]] = FLAT_TABLE(flat, flat_int(1, tag), flat_object(details));
    }
    flat_ref instructions = flat_objects(flat, written, numbers[method->instructions.count]);
    flat_ref inputs = write_slots(writer, &method->inputs);
    flat_ref outputs = write_slots(writer, &method->outputs);
    flat_ref chain =
        FLAT_TABLE(flat, flat_object(inputs), flat_object(outputs), flat_object(instructions));
    return flat_objects(flat, &chain, 1);
}

/* While it loads a blob, XNNPACK's weight cache tells keys apart by the address of their bytes, and
 * would give one node the filter that it packed for another. So those of a blob share no bytes. */
static void add_named_data(struct file_writer *writer, const struct delegate *delegate) {
    struct context *context = writer->context;
    struct map keys_by_payload = {0};
    for (uint32_t i = 0; i < delegate->named_data.count; i++) {
        struct named_data data = delegate->named_data.items[i];
        uint32_t index = name_set_intern(context, &writer->keys, span_of(data.key));
        if (index == writer->named_data.count) {
            VECTOR_PUSH(context, &writer->named_data, data);
        }
        const char *first = map_find(&keys_by_payload, (uintptr_t)data.payload);
        if (!first) {
            map_add(context, &keys_by_payload, (uintptr_t)data.payload, data.key);
        } else if (strcmp(first, data.key) != 0) {
            struct bundle *copy = bundle_create(context);
            bundle_add(copy, data.payload, 1);
            copy->payload.is_external = data.payload->is_external;
            writer->named_data.items[index].payload = &copy->payload;
        }
    }
}

static flat_ref write_delegates(struct file_writer *writer, const struct schedule *method) {
    struct flat *flat = &writer->flat;
    flat_ref *delegates = NEW_ARRAY(writer->context, flat_ref, method->delegates.count);
    for (uint32_t i = 0; i < method->delegates.count; i++) {
        const struct delegate *delegate = &method->delegates.items[i];
        uint32_t segment = bundle_add(writer->segments, delegate->blob, SEGMENT_ALIGNMENT);
        add_named_data(writer, delegate);
        flat_ref option = 0;
        if (delegate->option_key.size) {
            flat_ref key = flat_string(flat, delegate->option_key);
            flat_ref value = flat_vector(flat, delegate->option_value.data,
                                         (uint32_t)delegate->option_value.size, 1);
            option = FLAT_TABLE(flat, flat_object(key), flat_object(value));
        }
        flat_ref options = flat_objects(flat, &option, option != 0);
        flat_ref backend = flat_string(flat, span_of(delegate->backend));
        flat_ref data = FLAT_TABLE(flat, flat_int(1, DATA_IN_SEGMENT), flat_int(4, segment));
        delegates[i] =
            FLAT_TABLE(flat, flat_object(backend), flat_object(data), flat_object(options));
    }
    return flat_objects(flat, delegates, method->delegates.count);
}

/* By memory id, of which 0 is never used. A default `Module` allocates whatever a method lists. */
static flat_ref write_arena_sizes(struct file_writer *writer, const struct schedule *method) {
    uint32_t last = method->state_arena     ? method->state_arena
                    : method->buffers.count ? ARENA_ACTIVATIONS
                                            : 0;
    uint64_t *sizes = NEW_ARRAY(writer->context, uint64_t, last + 1);
    if (last) {
        sizes[ARENA_ACTIVATIONS] = method->arena_bytes;
    }
    if (method->state_arena) {
        sizes[last] = method->state_bytes + writer->slack;
    }
    return flat_vector(&writer->flat, sizes, last + 1, sizeof *sizes);
}

static flat_ref write_method(struct file_writer *writer, const struct schedule *method) {
    struct flat *flat = &writer->flat;
    struct name_set kernels = {0};
    flat_ref arena_sizes = write_arena_sizes(writer, method);
    flat_ref delegates = write_delegates(writer, method);
    flat_ref chains = write_chain(writer, method, &kernels);
    flat_ref operators = write_operators(writer, &kernels);
    flat_ref outputs = write_slots(writer, &method->outputs);
    flat_ref inputs = write_slots(writer, &method->inputs);
    flat_ref values = write_values(writer, method);
    flat_ref name = flat_string(flat, method->name);
    return FLAT_TABLE(flat, flat_object(name), FLAT_ABSENT, flat_object(values),
                      flat_object(inputs), flat_object(outputs), flat_object(chains),
                      flat_object(operators), flat_object(delegates), flat_object(arena_sizes));
}

/* ---- The file ---- */

/* Index 0 means "no data", so the table starts with a dummy. It is written even if that is all: an
 * empty one selects a deprecated path, which a runtime may be built without. */
static flat_ref write_subsegments(struct file_writer *writer, const struct bundle *bundle) {
    uint32_t count = bundle->offsets.count;
    uint64_t *offsets = NEW_ARRAY(writer->context, uint64_t, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        offsets[i + 1] = bundle->offsets.items[i];
    }
    uint32_t segment = bundle_add(writer->segments, &bundle->payload, SEGMENT_ALIGNMENT);
    flat_ref table = flat_vector(&writer->flat, offsets, count + 1, sizeof *offsets);
    return FLAT_TABLE(&writer->flat, flat_int(4, segment), flat_object(table));
}

static void move_external_data(struct file_writer *writer) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < writer->named_data.count; i++) {
        struct named_data data = writer->named_data.items[i];
        if (data.payload->is_external) {
            data_file_add_named(&writer->external, data);
        } else {
            writer->named_data.items[kept++] = data;
        }
    }
    writer->named_data.count = kept;
}

/* Named data that a kernel reads too is not stored again: its segment lies within that of the
 * constants. Such segments are listed last, so all others must have been added. */
static flat_ref write_named_data(struct file_writer *writer) {
    struct flat *flat = &writer->flat;
    uint32_t count = writer->named_data.count;
    uint32_t constant;
    for (uint32_t i = 0; i < count; i++) {
        if (!bundle_find(writer->constants, writer->named_data.items[i].payload, &constant)) {
            bundle_add(writer->segments, writer->named_data.items[i].payload, SEGMENT_ALIGNMENT);
        }
    }
    flat_ref *entries = NEW_ARRAY(writer->context, flat_ref, count);
    for (uint32_t i = 0; i < count; i++) {
        struct named_data data = writer->named_data.items[i];
        uint32_t segment = writer->segments->parts.count + writer->named_constants.count;
        if (bundle_find(writer->constants, data.payload, &constant)) {
            VECTOR_PUSH(writer->context, &writer->named_constants, constant);
        } else {
            bundle_find(writer->segments, data.payload, &segment);
        }
        flat_ref key = flat_string(flat, span_of(data.key));
        entries[i] = FLAT_TABLE(flat, flat_object(key), flat_int(4, segment));
    }
    return flat_objects(flat, entries, count);
}

static flat_ref write_segment(struct file_writer *writer, const struct bundle *bundle,
                              uint32_t part, uint64_t base) {
    return FLAT_TABLE(&writer->flat, flat_int(8, (int64_t)(base + bundle->offsets.items[part])),
                      flat_int(8, (int64_t)bundle->parts.items[part]->size));
}

static flat_ref write_segments(struct file_writer *writer) {
    uint64_t base = bundle_place(writer->segments, &writer->constants->payload, SEGMENT_ALIGNMENT);
    uint32_t whole = writer->segments->parts.count;
    uint32_t count = whole + writer->named_constants.count;
    flat_ref *segments = NEW_ARRAY(writer->context, flat_ref, count);
    for (uint32_t i = 0; i < count; i++) {
        segments[i] = i < whole ? write_segment(writer, writer->segments, i, 0)
                                : write_segment(writer, writer->constants,
                                                writer->named_constants.items[i - whole], base);
    }
    return flat_objects(&writer->flat, segments, count);
}

struct pte_files pte_files(struct context *context, const schedule_list *methods) {
    uint32_t count = methods->count;
    struct file_writer writer = {context,
                                 {.context = context},
                                 bundle_create(context),
                                 bundle_create(context),
                                 .initial_state = bundle_create(context),
                                 .external = {.context = context}};
    for (uint32_t i = 0; i < count; i++) {
        writer.slack = methods->items[i]->delegates.count ? DELEGATE_SLACK : writer.slack;
    }
    struct flat *flat = &writer.flat;
    flat_ref *written = NEW_ARRAY(context, flat_ref, count);
    for (uint32_t i = 0; i < count; i++) {
        written[i] = write_method(&writer, methods->items[i]);
    }
    flat_ref plans = flat_objects(flat, written, count);
    if (writer.slack && writer.constants->parts.count) {
        bundle_add_zeros(writer.constants, DELEGATE_SLACK);
    }
    flat_ref constants = write_subsegments(&writer, writer.constants);
    flat_ref state =
        writer.initial_state->parts.count ? write_subsegments(&writer, writer.initial_state) : 0;
    flat_ref states = flat_objects(flat, &state, state != 0);
    move_external_data(&writer);
    flat_ref named_data = write_named_data(&writer);
    flat_ref segments = write_segments(&writer);
    flat_ref none = flat_objects(flat, NULL, 0);
    flat_ref root = FLAT_TABLE(flat, FLAT_ABSENT, flat_object(plans), flat_object(none),
                               flat_object(none), flat_object(segments), flat_object(constants),
                               flat_object(states), flat_object(named_data));

    struct file_header header = {{'E', 'T', '1', '2'},
                                 {'e', 'h', '0', '0'},
                                 .size = sizeof header - sizeof header.identifier};
    struct span program =
        flat_finish(flat, root, (struct span){(const char *)&header, sizeof header});
    struct bundle *file = bundle_create(context);
    bundle_add(file, payload_of_bytes(context, program), 1);
    header.program_size = program.size;
    header.segment_base = bundle_place(file, &writer.segments->payload, SEGMENT_ALIGNMENT);
    header.segment_bytes = writer.segments->payload.size;
    memcpy((char *)program.data + sizeof root, &header, sizeof header);
    return (struct pte_files){&file->payload, data_file_finish(&writer.external)};
}
