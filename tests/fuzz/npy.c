// A libFuzzer target for the .npy reader. Whatever it accepts must read the same once written back.
#include <stdlib.h>
#include <string.h>

#include "driver/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool survives_round_trip(Arena *arena, const kdsl_tensor *tensor) {
    Text file = npy_header(arena, tensor);
    text_append(&file, tensor->data, tensor_bytes(tensor));
    kdsl_tensor again;
    return !npy_read(arena, file.bytes, file.length, &again) && again.rank == tensor->rank &&
           again.dtype == npy_saved_as(tensor->dtype) &&
           memcmp(again.shape, tensor->shape, (size_t)again.rank * sizeof *again.shape) == 0 &&
           memcmp(again.data, tensor->data, tensor_bytes(tensor)) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Arena arena = {0}; // With nowhere to escape to, running out of memory aborts.
    kdsl_tensor tensor;
    bool accepted = !npy_read(&arena, (const char *)bytes, length, &tensor);
    if (accepted && !survives_round_trip(&arena, &tensor)) abort();
    arena_free(&arena);
    return 0;
}
