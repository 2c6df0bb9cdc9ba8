#include "passes/quantize/calibration.h"

#include <float.h>

#include "proto/base/json.h"
#include "proto/base/real.h"

struct reading {
    struct json json;
    struct calibration calibration;
};

static void read_weights(void *data) {
    struct reading *reading = data;
    struct json *json = &reading->json;
    for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
        mean_squares channels = {0};
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            struct span text = json_number(json);
            double number = real_parse(json->context, text);
            if (!(number >= 0 && number <= FLT_MAX)) {
                json_fail(json, text.data, ERROR_INVALID_OPTION,
                          "A mean square must be a float32 that is not negative.");
            }
            VECTOR_PUSH(json->context, &channels, (float)number);
        }
        name_set_add(json->context, &reading->calibration.names, object.key);
        VECTOR_PUSH(json->context, &reading->calibration.channels, channels);
    }
    json_finish(json);
}

struct calibration calibration_read(struct context *context, struct span text) {
    struct reading reading = {.json = json_start(context, text.size ? text : SPAN("{}"))};
    if (!context_run(context, read_weights, &reading)) {
        context_fail_within(context, "the JSON of calibration", ERROR_INVALID_OPTION);
    }
    return reading.calibration;
}

const float *calibration_find(const struct calibration *calibration, struct span name,
                              int64_t channels) {
    uint32_t index = name_set_find(&calibration->names, name);
    return index != NO_NAME && calibration->channels.items[index].count == channels
               ? calibration->channels.items[index].items
               : NULL;
}
