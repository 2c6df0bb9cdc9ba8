/* A tensor may be written thousands of times, so its writes are filed by address. A grid cuts
 * addresses, taken modulo its period, into cells. Each write goes into the grid whose cells are
 * just large enough for it: rows get no period, and columns the length of a row. A read then looks
 * at one cell of each grid. */
#include "passes/verify/equivalence/history.h"

enum {
    /* Of casts and negations with no computation between them. */
    MAX_READ_DEPTH = 200
};

#define NO_PERIOD INT64_MAX

struct grid {
    int64_t period;
    int shift; /* a cell is 1 << shift bytes */
};

/* The numbers of writes, rising. */
typedef VECTOR(uint32_t) cell;

struct history {
    struct snapshot parent; /* what was there before the first write, unless `source` was */
    struct source source;
    VECTOR(struct write) writes; /* the last is not filed yet, so most histories need no grid */
    VECTOR(struct grid) grids;
    int64_t narrowest; /* of the elements written */
};

struct snapshot snapshot_create(struct check *check, struct source source) {
    struct history *history = NEW(check->context, struct history);
    history->source = source;
    history->narrowest = MAX_ELEMENT_WIDTH;
    return (struct snapshot){history, 0};
}

/* ---- Filing ---- */

static uint64_t cell_key(const struct history *history, uint32_t grid, int64_t number) {
    return hash_pair(hash_pair((uintptr_t)history, grid), number);
}

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* The grid in which the write takes the least share of the cells, and its extent there. */
static struct grid choose_grid(const struct write *write, int64_t size, int64_t *extent) {
    struct grid grid = {NO_PERIOD, 0};
    *extent = write->extent;
    double least_share = size > write->extent ? (double)write->extent / (double)size : 1;
    int64_t period = 0;
    for (uint32_t i = 0; i < write->rank; i++) {
        period = common_divisor(write->axes[i].stride, period);
        double share = (double)write->axes[i].inner_extent / (double)period;
        if (share < least_share) {
            least_share = share;
            grid.period = period;
            *extent = write->axes[i].inner_extent;
        }
    }
    while (INT64_C(1) << grid.shift < *extent) {
        grid.shift++;
    }
    return grid;
}

static void file_in_cell(struct check *check, uint64_t key, uint32_t number) {
    cell *writes = map_find(&check->write_cells, key);
    if (!writes) {
        writes = NEW(check->context, cell);
        map_add(check->context, &check->write_cells, key, writes);
    }
    if (writes->count == 0 || writes->items[writes->count - 1] != number) {
        VECTOR_PUSH(check->context, writes, number);
    }
}

static void file_last_write(struct check *check, struct history *history, int64_t size) {
    uint32_t number = history->writes.count - 1;
    const struct write *write = &history->writes.items[number];
    int64_t extent;
    struct grid grid = choose_grid(write, size, &extent);
    uint32_t index = 0;
    while (index < history->grids.count && (history->grids.items[index].period != grid.period ||
                                            history->grids.items[index].shift != grid.shift)) {
        check_spend(check);
        index++;
    }
    if (index == history->grids.count) {
        VECTOR_PUSH(check->context, &history->grids, grid);
    }
    int64_t first = write->address % grid.period;
    int64_t last = first + extent - 1;
    if (last >= grid.period) {
        file_in_cell(check, cell_key(history, index, 0), number);
        last = grid.period - 1;
    }
    file_in_cell(check, cell_key(history, index, first >> grid.shift), number);
    file_in_cell(check, cell_key(history, index, last >> grid.shift), number);
}

/* ---- Writing ---- */

static _Noreturn void give_up_on_overlap(struct check *check) {
    check_give_up(check, "A write puts different elements in one place.");
}

/* Sorts the axes by falling stride, and leaves out those that lead nowhere. */
static void arrange_axes(struct check *check, struct write *write) {
    struct axis *axes = NEW_ARRAY(check->context, struct axis, write->rank);
    uint32_t count = 0;
    for (uint32_t i = 0; i < write->rank; i++) {
        struct axis axis = write->axes[i];
        if (axis.size > 1 && axis.stride == 0 && axis.source_stride != 0) {
            give_up_on_overlap(check);
        }
        if (axis.size > 1 && axis.stride != 0) {
            uint32_t place = count++;
            for (; place > 0 && axes[place - 1].stride < axis.stride; place--) {
                axes[place] = axes[place - 1];
            }
            axes[place] = axis;
        }
    }
    write->axes = axes;
    write->rank = count;
    write->extent = write->width = dtype_width(write->coding.dtype);
    for (uint32_t i = count; i-- > 0;) {
        axes[i].inner_extent = write->extent;
        write->extent += (axes[i].size - 1) * axes[i].stride;
    }
}

struct snapshot snapshot_write(struct check *check, struct snapshot before, struct write write,
                               int64_t size) {
    struct history *history = before.history;
    if (before.writes != history->writes.count) {
        history = snapshot_create(check, source_of_undefined).history;
        history->parent = before;
    } else if (before.writes > 0) {
        file_last_write(check, history, size);
    }
    arrange_axes(check, &write);
    history->narrowest = write.width < history->narrowest ? write.width : history->narrowest;
    VECTOR_PUSH(check->context, &history->writes, write);
    return (struct snapshot){history, history->writes.count};
}

/* ---- Finding the write that a byte came from ---- */

struct hit {
    const struct write *write; /* NULL for none */
    int64_t source_address;    /* of the element */
    int64_t byte;              /* within the element */
};

/* Tries each index of an axis that leaves a `distance` which the later axes can span. There is at
 * most one, unless the strides interleave. */
static void search_axes(struct check *check, const struct write *write, uint32_t depth,
                        int64_t distance, int64_t source_address, struct hit *hit) {
    if (depth == write->rank) {
        if (hit->write == write && hit->source_address != source_address) {
            give_up_on_overlap(check);
        }
        *hit = (struct hit){write, source_address, distance};
        return;
    }
    const struct axis *axis = &write->axes[depth];
    int64_t index = distance / axis->stride;
    index = index < axis->size ? index : axis->size - 1;
    for (; index >= 0 && distance - index * axis->stride < axis->inner_extent; index--) {
        check_spend(check);
        search_axes(check, write, depth + 1, distance - index * axis->stride,
                    source_address + index * axis->source_stride, hit);
    }
}

static bool search_write(struct check *check, const struct write *write, int64_t address,
                         struct hit *hit) {
    check_spend(check);
    if (address >= write->address && address - write->address < write->extent) {
        search_axes(check, write, 0, address - write->address, write->source_address, hit);
    }
    return hit->write == write;
}

static uint32_t count_below(const cell *writes, uint32_t limit) {
    uint32_t low = 0;
    uint32_t high = writes->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (writes->items[middle] < limit) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct hit find_write(struct check *check, struct snapshot snapshot, int64_t address) {
    const struct history *history = snapshot.history;
    struct hit hit = {0};
    if (snapshot.writes == 0 ||
        search_write(check, &history->writes.items[snapshot.writes - 1], address, &hit)) {
        return hit;
    }
    for (uint32_t i = 0; i < history->grids.count; i++) {
        check_spend(check);
        struct grid grid = history->grids.items[i];
        uint64_t key = cell_key(history, i, (address % grid.period) >> grid.shift);
        const cell *writes = map_find(&check->write_cells, key);
        for (uint32_t left = writes ? count_below(writes, snapshot.writes - 1) : 0; left-- > 0;) {
            const struct write *write = &history->writes.items[writes->items[left]];
            if ((hit.write && hit.write > write) || search_write(check, write, address, &hit)) {
                break;
            }
        }
    }
    return hit;
}

/* ---- Reading ---- */

/* Whether the bytes came from more than one element. Every element is aligned to its width. */
static bool is_pieced_together(struct check *check, struct snapshot snapshot, int64_t address,
                               int64_t width, struct hit first) {
    if (first.write && first.write->width < width) {
        return true;
    }
    int64_t narrowest = snapshot.history->narrowest;
    for (int64_t byte = narrowest; byte < width; byte += narrowest) {
        if (find_write(check, snapshot, address + byte).write != first.write) {
            return true;
        }
    }
    return false;
}

static const struct source *follow(struct check *check, struct snapshot snapshot, int64_t address,
                                   int64_t width, byte_name *bytes, int depth);

static const struct source *follow_recoded(struct check *check, struct hit hit, int64_t width,
                                           byte_name *bytes, int depth) {
    if (depth > MAX_READ_DEPTH) {
        check_give_up(check, "An element is cast or negated too many times in a row.");
    }
    const struct write *write = hit.write;
    byte_name element[MAX_ELEMENT_WIDTH];
    const struct source *source = follow(check, write->source, hit.source_address,
                                         dtype_width(write->source_coding.dtype), element, depth);
    origin_recode(element, write->source_coding, write->coding);
    memcpy(bytes, element + hit.byte, width * sizeof *bytes);
    return source;
}

static const struct source *follow(struct check *check, struct snapshot snapshot, int64_t address,
                                   int64_t width, byte_name *bytes, int depth) {
    for (;;) {
        check_spend(check);
        struct hit hit = find_write(check, snapshot, address);
        if (snapshot.writes > 0 && is_pieced_together(check, snapshot, address, width, hit)) {
            int64_t half = width / 2;
            follow(check, snapshot, address, half, bytes, depth + 1);
            return follow(check, snapshot, address + half, half, bytes + half, depth + 1);
        }
        if (hit.write && !coding_equal(hit.write->source_coding, hit.write->coding)) {
            return follow_recoded(check, hit, width, bytes, depth + 1);
        }
        if (hit.write) {
            snapshot = hit.write->source;
            address = hit.source_address + hit.byte;
        } else if (snapshot.history->parent.history) {
            snapshot = snapshot.history->parent;
        } else {
            break;
        }
    }
    const struct source *source = &snapshot.history->source;
    for (int64_t i = 0; i < width; i++) {
        bytes[i] = source_byte(source, address + i);
    }
    check->read_undefined |= source->is_undefined;
    return source;
}

const struct source *snapshot_read(struct check *check, struct snapshot snapshot, int64_t address,
                                   int64_t width, byte_name *bytes) {
    return follow(check, snapshot, address, width, bytes, 0);
}

const struct source *snapshot_source(struct snapshot snapshot) {
    return snapshot.writes || snapshot.history->parent.history ? NULL : &snapshot.history->source;
}
