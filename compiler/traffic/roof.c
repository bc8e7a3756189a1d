// The least time that the counts allow: every core is at its peak, and the memory and each kind of
// unit work at the same time.
#include "traffic/roof.h"

#include <math.h>

const Profile *roof_chip(const Traffic *traffic) {
    return memories_chip(traffic->kernel->plan->memories);
}

double roof_peak(const Traffic *traffic, Unit unit, DType dtype) {
    const Peaks *peaks = &roof_chip(traffic)->peaks;
    if (unit == UNIT_MATRIX) return peaks->cores * peaks->matrix[dtype];
    // Ascend's figure is for additions, and a fused multiply-add does two operations as fast.
    int fused = roof_chip(traffic)->vendor == VENDOR_ASCEND ? 2 : 1;
    return fused * peaks->cores * (peaks->vector[dtype] + peaks->scalar[dtype]);
}

double roof_partitions(const Occupancy *occupancy) {
    if (!count_is_exact(occupancy->bytes) || !count_is_exact(occupancy->room)) return NAN;
    return PARTITION_LIMIT * (double)occupancy->bytes.least / (double)occupancy->room.least;
}

// The different bytes of a parameter that are sure to be read, or written.
static double surely_touched(const TensorTraffic *tensor, bool writes) {
    if (writes && tensor->parameter->storage->kind == STORAGE_OUT) return (double)tensor->bytes;
    double most = 0;
    LIST_EACH (site, tensor->sites[writes]) most = fmax(most, (double)(*site)->distinct.least);
    return most;
}

static double possibly_touched(const TensorTraffic *tensor, bool writes) {
    return fmin((double)tensor->moved[writes].least, (double)tensor->bytes);
}

// The bytes that must cross to or from hbm. A copy on or off the chip does, unless the chip has a
// cache in front. What a cache or the vendor's compiler could keep is charged once.
static double crossing_bytes(const Traffic *traffic,
                             double (*touched)(const TensorTraffic *, bool)) {
    bool has_cache = roof_chip(traffic)->vendor == VENDOR_ASCEND;
    double bytes = has_cache ? 0 : (double)traffic->hbm_copied.least;
    LIST_EACH (tensor, traffic->tensors) {
        for (int writes = 0; writes < 2; writes++) {
            double charged = has_cache ? 0 : (double)(*tensor)->copied[writes].least;
            bytes += fmax(0, touched(*tensor, writes) - charged);
        }
    }
    return bytes;
}

void roof_find(Arena *arena, Traffic *traffic) {
    Bound *bound = &traffic->bound;
    double bandwidth = roof_chip(traffic)->peaks.hbm;
    if (bandwidth > 0) {
        bound->hbm = crossing_bytes(traffic, surely_touched) / bandwidth;
        bound->uncached = (double)traffic->hbm.least / bandwidth;
    } else {
        LIST_PUSH(arena, bound->unpublished, "hbm");
    }
    bool lacks_products = false;
    for (Unit unit = 0; unit < UNIT_REST; unit++) {
        for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
            Count count = traffic->operations[unit][dtype];
            double peak = roof_peak(traffic, unit, dtype);
            lacks_products |= unit == UNIT_MATRIX && !(peak > 0) && !count_is_zero(count);
            if (peak > 0)
                bound->units[unit] += (double)count.least / peak;
            else if (!count_is_zero(count))
                LIST_PUSH(arena, bound->unpublished,
                          arena_format(arena, "%s %s", dtype_name(dtype),
                                       unit == UNIT_MATRIX ? "products" : "vectors"));
        }
    }
    double compute = fmax(bound->units[UNIT_MATRIX], bound->units[UNIT_VECTOR]);
    bound->seconds = fmax(bound->hbm, compute);
    // A product that is left out, or a count that is not known, could be what takes longest.
    if (traffic->unknown || !(bandwidth > 0 && bound->seconds > 0)) return;
    if (compute >= crossing_bytes(traffic, possibly_touched) / bandwidth)
        bound->roof = ROOF_COMPUTE;
    else if (compute < bound->hbm && !lacks_products)
        bound->roof = ROOF_MEMORY;
}
