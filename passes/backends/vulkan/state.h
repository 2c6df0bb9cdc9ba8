/* A buffer that one partition alone reads and writes, such as a cache, belongs to the delegate. It
 * is uploaded as the method loads, and never comes back. Any other state is an input and an output
 * of each call. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_STATE_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_STATE_H

#include "passes/backends/vulkan/moves.h"

struct vk_state {
    value_id next; /* its contents after the call */
    vk_id tensor;
};
typedef VECTOR(struct vk_state) vk_state_list;

/* Takes over the state that only this partition touches, before its nodes are translated. The
 * translation gets those states, and the outputs that are not only written back. */
vk_state_list vk_adopt_states(struct vk_builder *b, struct pass_run *run,
                              const struct partition *partition, struct translation *translation);

/* After the nodes and the outputs. */
void vk_write_back(struct vk_builder *b, vk_state_list states);

#endif
