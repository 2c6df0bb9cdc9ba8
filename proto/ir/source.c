/* Finds where a node came from. Its stack trace lists frames outermost first:
 *
 *     File "/home/me/model.py", line 41, in forward
 *         return self.cache.add_(x)
 *
 * So does its stack of modules, in which each is a key, a path and a class:
 *
 *     L__self__,,model.Decoder;L__self__layers.0,layers.0,model.Layer
 */
#include "proto/base/json.h"
#include "proto/ir/graph.h"

struct frame {
    struct span path;
    struct span line;
};

static const char *find(struct span text, const char *part) {
    return memmem(text.data, text.size, part, strlen(part));
}

static bool parse_frame(struct span text, struct frame *frame) {
    static const char before_line[] = "\", line ";
    while (span_take_prefix(&text, SPAN(" "))) {
    }
    const char *quote = span_take_prefix(&text, SPAN("File \"")) ? find(text, before_line) : NULL;
    if (!quote) {
        return false;
    }
    frame->path = (struct span){text.data, (size_t)(quote - text.data)};
    text = (struct span){quote, text.size - frame->path.size};
    span_take_prefix(&text, span_of(before_line));
    size_t digits = 0;
    while (digits < text.size && text.data[digits] >= '0' && text.data[digits] <= '9') {
        digits++;
    }
    frame->line = (struct span){text.data, digits};
    return digits > 0;
}

/* `<eval_with_key>` is code that torch.fx generated. */
static bool is_in_pytorch(struct span path) {
    return find(path, "/torch/") || span_starts_with(path, SPAN("torch/")) ||
           find(path, "\\torch\\") || span_starts_with(path, SPAN("<eval_with_key>"));
}

static struct span file_name(struct span path) {
    return span_after_last(span_after_last(path, '/'), '\\');
}

static struct span metadata_entry(struct context *context, const struct node *node,
                                  struct span key) {
    struct json json = json_start(context, node->metadata);
    bool is_there = node->metadata.size && json_find(&json, key) && json_peek(&json) == '"';
    return is_there ? json_string(&json) : SPAN("");
}

struct span node_source(struct context *context, const struct node *node) {
    struct frame chosen = {0};
    for (struct span trace = metadata_entry(context, node, SPAN("stack_trace")); trace.size;) {
        struct span line = span_after_last(trace, '\n');
        struct frame frame;
        if (parse_frame(line, &frame)) {
            if (!is_in_pytorch(frame.path)) {
                chosen = frame;
                break;
            }
            chosen = chosen.line.size ? chosen : frame;
        }
        trace.size -= line.size + (line.size < trace.size);
    }
    if (!chosen.line.size) {
        return SPAN("");
    }
    struct span name = file_name(chosen.path);
    return context_format(context, "%.*s:%.*s", SPAN_ARGS(name), SPAN_ARGS(chosen.line));
}

/* The commas of a path such as `layers.slice(1, 3, None).0` end no field. */
static struct span take_field(struct span *fields) {
    size_t size = 0;
    for (int64_t depth = 0; size < fields->size && (depth || fields->data[size] != ','); size++) {
        depth += (fields->data[size] == '(') - (fields->data[size] == ')');
    }
    struct span field = {fields->data, size};
    *fields = (struct span){fields->data + size, fields->size - size};
    span_take_prefix(fields, SPAN(","));
    return field;
}

struct span node_module(struct context *context, const struct node *node) {
    struct span fields =
        span_after_last(metadata_entry(context, node, SPAN("nn_module_stack")), ';');
    take_field(&fields);
    struct span path = take_field(&fields);
    /* PyTorch's filler for the nodes that it adds itself. */
    return span_starts_with(path, SPAN("_empty_nn_module_stack")) ? SPAN("") : path;
}
