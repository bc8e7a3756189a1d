// What the emitter's files for a GPU share. The host's emitter goes through the tree as for a CPU.
// At each launch it opens an entry, which has an emitter of its own and takes from the host's
// whatever it does not compute itself.
#pragma once

#include "emit/emitter.h"

// host.c: calls of the runtime.

// Comes after the checks of the arguments.
void host_begin(Emitter *host, const Function *kernel);
// Workspace on the GPU, until `host->depth` is set back.
LoopInst *host_allocate(Emitter *host, LoopInst *bytes, Span span);
void host_fill(Emitter *host, LoopInst *memory, int value, LoopInst *bytes);
// Waits for the GPU, and gives a copy of some of its bytes.
LoopInst *host_fetch(Emitter *host, LoopInst *memory, int64_t bytes);
// Where the host can read the bytes at `pointer`, whichever of the two has `storage`.
LoopInst *host_reach(Emitter *host, const Storage *storage, LoopInst *pointer, int64_t bytes);

// entry.c: a function for the GPU.

typedef struct Entry {
    Emitter *host;
    Map captures;           // For each of the host's values that it takes.
    LIST(LoopInst *) words; // Those that are its parameters, in order;
    LIST(LoopInst *) far;   // and those that it has no room for,
    LoopInst *rest;         // which its last parameter then points to.
    const Launch *launch;   // The rest is only for a launch of the tree's.
    LoopInst *iteration, *record;
    LIST(const Action *) checks;
} Entry;

// Until it is closed, the host's emitter may only compute values.
Emitter *entry_open(Emitter *host, const char *name, int most_threads);
// Launches it. The three are i64s of the host's.
void entry_close(Emitter *gpu, LoopInst *blocks, LoopInst *threads, LoopInst *shared_bytes);

// A value of the host's, as the entry has it.
LoopInst *entry_capture(Emitter *gpu, LoopInst *value);
bool entry_host_knows(const Emitter *gpu, Sym sym);
// For an i64 that is not negative. It multiplies, if the host knows the divisor.
LoopInst *entry_quotient(Emitter *gpu, LoopInst *dividend, Sym divisor);
// As u32s: the thread's number in its block, and the block's in its grid.
LoopInst *entry_thread(Emitter *gpu);
LoopInst *entry_block(Emitter *gpu);
LoopInst *entry_word(Emitter *gpu, uint32_t value);
// A pointer to shared memory as a u64, in the space that `.shared` instructions take.
LoopInst *entry_shared_address(Emitter *gpu, LoopInst *pointer);
// Opens a loop from 0 to `count`, which is below 2**31, and returns its counter as a u32.
LoopInst *entry_open_count(Emitter *gpu, LoopInst *count);
// Loads at `pointer`, which is where `read` is.
LoopInst *entry_load(Emitter *gpu, const Node *read, LoopType type, LoopInst *pointer);

// launch.c

void emit_launch(Emitter *host, const Action *action);
void launch_check(Emitter *gpu, const Action *check);

// crew.c: what the threads of a launch do together.

// How many iterations some dimensions have, up to SIZE_LIMIT squared or so; and the binding of
// their variables for one of them.
LoopInst *crew_count(Emitter *emitter, const Action *loop);
void crew_enter(Emitter *gpu, const Action *loop, LoopInst *iteration);
void crew_open_loop(Emitter *gpu, const Action *loop);
LoopInst *crew_home(Emitter *gpu, const Home *home);
void crew_barrier(Emitter *gpu, Crew crew);
void crew_wait_for_block(Emitter *gpu);
// A scalar of another thread of the warp. `mode` is "bfly", "up" or "idx".
LoopInst *crew_shuffle(Emitter *gpu, Crew crew, const char *mode, LoopInst *value, LoopInst *lane);
// Opens an `if` for a crew of more than `size`, and returns true; unless it never is.
bool crew_open_if_over(Emitter *gpu, Crew crew, int size);

// An accumulator in a slot.
typedef struct Share {
    Op combine;
    DType dtype;
    LoopInst *slot;
} Share;

// Leaves in each slot the combination of all the crew's.
void crew_combine(Emitter *gpu, const Deal *deal, const Share *shares, int count);

// multiply.c, and for its other engines tensor_cores.c

void emit_multiply(Emitter *gpu, const Multiply *m);
void emit_tensor_cores(Emitter *gpu, const Multiply *m);

// deal.c

void emit_deal(Emitter *gpu, const Deal *deal);

// round.c

void emit_round(Emitter *gpu, const Round *round);
void emit_ticket(Emitter *gpu, const Action *ticket);

// collide.c

void emit_atomic(Emitter *gpu, const Deal *deal, LoopInst *place, LoopInst *value);
void emit_sieve(Emitter *gpu, const Action *loop);
