// Proves that a result does not depend on one of the values that it is computed from. Stable
// formulas subtract a maximum that cancels out, and the gradient through it, which is then only
// rounding error, would cost two more passes over the data.
//
// The proof adds an arbitrary tensor `t` to the value, and follows how each later one responds.
#include "grad/trace.h"

#include <string.h>

// The proof gives up this many nodes after the value, or when an amount grows past this.
enum { REACH = 256 };

// A value `v` becomes `v + amount * t`, or if it `scales`, `v * exp(amount * t)`.
typedef struct Response {
    const Traced *cause;
    int amount;
    bool scales;
    int axes[MAX_RANK]; // The axis of `v` along which each axis of `t` lies; -1 if it has extent 1.
} Response;

typedef struct Proof {
    Trace *trace;
    const Traced *cause;
    int rank; // Of `t`.
} Proof;

static Response response_of(const Proof *proof, Inst *inst) {
    const Traced *node = trace_find(proof->trace, inst);
    bool responds = node && node->response && node->response->cause == proof->cause;
    return responds ? *node->response : (Response){.cause = proof->cause};
}

// Adds `sign` times the amount of `other`. Each that responds at all must do so as `scales` says.
static bool combine(Response *response, Response other, int sign, bool scales) {
    if ((response->amount && response->scales != scales) ||
        (other.amount && other.scales != scales))
        return false;
    if (response->amount && other.amount &&
        memcmp(response->axes, other.axes, sizeof other.axes) != 0)
        return false;
    int amount = response->amount + sign * other.amount;
    if (!response->amount) *response = other;
    response->amount = amount;
    return amount >= -REACH && amount <= REACH;
}

static bool follow_map(const Proof *proof, Response *response, const Inst *reindex) {
    for (int *axis = response->axes; axis < response->axes + proof->rank; axis++) {
        if (*axis < 0) continue;
        AxisMap read = reindex->map->source[*axis];
        if (!sym_is(read.start, 0) || !sym_is(read.step, 1)) return false;
        *axis = read.axis;
    }
    return true;
}

// A factor comes out of a sum along which it is constant.
static bool follow_sum(const Proof *proof, Response *response, unsigned summed) {
    if (!response->amount) return true;
    for (int *axis = response->axes; axis < response->axes + proof->rank; axis++) {
        if (*axis < 0) continue;
        if (summed >> *axis & 1) return false;
        *axis -= __builtin_popcount(summed & ((1U << *axis) - 1));
    }
    return response->scales;
}

// Finds the response of an instruction, some input of which responds. False if it has no such form.
static bool follow(const Proof *proof, const Inst *inst, Response *response) {
    if (inst_accesses(inst)) return false;
    *response = response_of(proof, inst->operands[0]);
    Response last = response_of(proof, inst->operands[inst->operand_count - 1]);
    switch (inst->op) {
    case OP_CONVERT: return true;
    case OP_REINDEX: return follow_map(proof, response, inst);
    case OP_ADD: return combine(response, last, 1, false);
    case OP_SUB: return combine(response, last, -1, false);
    case OP_MUL: return combine(response, last, 1, true);
    case OP_DIV: return combine(response, last, -1, true);
    case OP_NEG: response->amount *= response->scales ? 1 : -1; return true;
    case OP_CALL:
        response->scales = !last.scales;
        return inst->callee == library_find(last.scales ? "log" : "exp");
    case OP_REDUCE: return inst->combine == OP_ADD && follow_sum(proof, response, inst->axes);
    case OP_DOT: return combine(response, last, 1, true) && follow_sum(proof, response, inst->axes);
    default: return false;
    }
}

// What the trace leaves out, such as comparisons and detached values, counts as constant here just
// as it does in the sweep. So the proof is that the adjoint of `node` comes to 0.
bool invariance_holds(Trace *trace, Traced *node) {
    const Shape *shape = &node->inst->shape;
    Proof proof = {trace, node, shape->rank};
    node->response = MAKE(trace->arena, Response, .cause = node, .amount = 1);
    for (int axis = 0; axis < shape->rank; axis++)
        node->response->axes[axis] = sym_is(shape->extents[axis], 1) ? -1 : axis;

    const Traced *result = trace->result;
    int end = node->last_use;
    if (node == result) return false;
    for (int i = node->position + 1; i <= end; i++) {
        if (i > node->position + REACH) return false;
        Traced *next = trace->nodes.items[i];
        bool is_affected = false;
        LIST_EACH (input, next->inputs)
            is_affected |= response_of(&proof, (*input)->inst).amount != 0;
        if (!is_affected) continue;
        Response response;
        if (!follow(&proof, next->inst, &response)) return false;
        if (!response.amount) continue;
        if (next == result) return false;
        next->response = arena_copy(trace->arena, &response, sizeof response);
        if (next->last_use > end) end = next->last_use;
    }
    return true;
}
