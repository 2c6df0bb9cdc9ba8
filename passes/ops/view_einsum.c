/* An `einsum` of one operand that sums over nothing is a view: diagonals, then a permute. */
#include "passes/ops/view.h"

/* A label is a letter's own code. The dimensions under "..." get the codes from here on. */
enum {
    FIRST_ELLIPSIS_LABEL = 128
};

struct labels {
    uint8_t items[MAX_RANK];
    uint32_t count;
};

static void push(const struct view_call *call, struct labels *labels, uint32_t label) {
    view_require(call, labels->count < MAX_RANK, "its equation has too many labels");
    labels->items[labels->count++] = (uint8_t)label;
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static struct labels read_labels(const struct view_call *call, struct span text,
                                 uint32_t ellipsis_dims) {
    struct labels labels = {.count = 0};
    uint32_t dots = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (is_letter(text.data[i])) {
            push(call, &labels, (uint32_t)text.data[i]);
        }
        bool ends_ellipsis = text.data[i] == '.' && ++dots == 3;
        for (uint32_t d = 0; ends_ellipsis && d < ellipsis_dims; d++) {
            push(call, &labels, FIRST_ELLIPSIS_LABEL + d);
        }
    }
    return labels;
}

static uint32_t position_of(const struct labels *labels, uint32_t label, uint32_t from) {
    while (from < labels->count && labels->items[from] != label) {
        from++;
    }
    return from;
}

/* With no "->", the result has the ellipsis and then the letters that occur once, sorted. */
static struct labels implied_result(const struct view_call *call, const struct labels *operand,
                                    uint32_t ellipsis_dims) {
    struct labels result = read_labels(call, SPAN("..."), ellipsis_dims);
    for (uint32_t letter = 'A'; letter <= 'z'; letter++) {
        uint32_t first = position_of(operand, letter, 0);
        if (first < operand->count && position_of(operand, letter, first + 1) == operand->count) {
            push(call, &result, letter);
        }
    }
    return result;
}

static void take_diagonals(struct view_call *call, struct labels *labels) {
    for (uint32_t first = 0; first < labels->count;) {
        uint8_t label = labels->items[first];
        uint32_t second = position_of(labels, label, first + 1);
        if (second == labels->count) {
            first++;
            continue;
        }
        view_add(call, step_diagonal(call->program, call->type, 0, first, second));
        memmove(&labels->items[second], &labels->items[second + 1], --labels->count - second);
        memmove(&labels->items[first], &labels->items[first + 1], labels->count - first - 1);
        labels->items[labels->count - 1] = label;
    }
}

static void einsum_view(struct view_call *call, const struct argument *equation,
                        const struct argument *tensors) {
    call->sharing = SHARING_COMPUTES;
    if (tensors->count != 1) {
        return;
    }
    struct span text = argument_text(equation);
    const char *arrow = text.size ? memchr(text.data, '>', text.size) : NULL;
    struct span left = {text.data, arrow ? (size_t)(arrow - text.data) : text.size};
    uint32_t ellipsis_dims = call->type->rank - read_labels(call, left, 0).count;
    view_require(call, ellipsis_dims <= call->type->rank, "its equation does not fit its operand");
    struct labels operand = read_labels(call, left, ellipsis_dims);
    view_require(call, operand.count == call->type->rank, "its equation does not fit its operand");
    struct labels result =
        arrow ? read_labels(call, (struct span){arrow, text.size - left.size}, ellipsis_dims)
              : implied_result(call, &operand, ellipsis_dims);
    for (uint32_t d = 0; d < operand.count; d++) {
        if (position_of(&result, operand.items[d], 0) == result.count) {
            return;
        }
    }
    take_diagonals(call, &operand);
    view_require(call, operand.count == result.count, "its result repeats or invents a label");
    uint8_t order[MAX_RANK];
    for (uint32_t d = 0; d < result.count; d++) {
        order[d] = (uint8_t)position_of(&operand, result.items[d], 0);
    }
    view_permute(call, order);
    call->sharing = SHARING_ALIASES;
}
KERNEL(view_call, einsum_view, ANY, ANY);

const struct kernel_entry view_einsum_kernels[] = {
    {&einsum_view_kernel, "einsum"},
    {0},
};
