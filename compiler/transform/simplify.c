// The order of the simplifications.
#include "transform/simplify.h"

#include "transform/transform.h"

// Forwarding one storage can reveal that another holds a splat. Later rounds seldom find more.
enum { MAX_ROUNDS = 3 };

void transform_simplify(Arena *arena, Function *kernel) {
    simplify_copies(kernel);
    bool changed = true;
    for (int round = 0; changed; round++) {
        simplify_merge(arena, kernel);
        simplify_prune(arena, kernel);
        changed = round < MAX_ROUNDS && simplify_forward(arena, kernel);
    }
    simplify_overwritten(arena, kernel);
    simplify_hoist(kernel);
    simplify_prune(arena, kernel);
    simplify_lift(kernel);
    simplify_merge(arena, kernel);
    simplify_prune(arena, kernel);
}
