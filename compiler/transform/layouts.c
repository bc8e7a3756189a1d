// Gives a kernel with `strided` parameters a version of its body for each of the likeliest layouts.
// In a version some strides are constants, and later passes treat it as any other code:
//
//     if x is dense              the body, as if `x` were not strided
//     else if x_stride1 == 1     the body, for rows that lie anywhere
//     else if x_stride0 == 1     the body, for a transposed `x`
//     else                       the body as it was
//
// Layouts multiply with the parameters, so only the first few get a version, and fewer the longer
// the body is.
#include "transform/transform.h"

#include <string.h>

// These bound the time that the compiler takes. A size is in instructions on tensors.
enum { MOST_VERSIONS = 6, LEAST_VERSIONS = 1, TOTAL_SIZE = 500, LOOP_SIZE = 25, DOT_SIZE = 70 };
enum { MOST_GPU_VERSIONS = 3 }; // Each of those has versions of its own.

// What a version knows of one tensor: the axis whose stride is 1, or else one of these.
enum { ANY = -1, DENSE = -2 };

typedef struct Layouts {
    Arena *arena;
    LIST(const Storage *) tensors; // The strided ones.
    LIST(int *) versions;          // Each has an entry for each tensor.
    int most, size;
    bool has_product;
} Layouts;

static void measure(Inst *inst, void *context) {
    Layouts *layouts = context;
    bool loops = inst->op == OP_FOR || inst->op == OP_CALL || inst_writes(inst) ||
                 op_info(inst->op)->op_class == CLASS_REDUCTION;
    layouts->size += inst->op == OP_DOT ? DOT_SIZE : loops ? LOOP_SIZE : inst->shape.rank > 0;
    layouts->has_product |= inst->op == OP_DOT;
}

// Whom a proposal is for, besides one tensor by its number.
enum { ALL = -1, INPUTS = -2 };

// Proposes that some tensors have a stride of 1 along the axis `back` before their last, or along
// their first if they have fewer; or that they are ANY or DENSE. The rest have it along their last.
static void propose(Layouts *layouts, int whom, int back) {
    int count = layouts->tensors.count, *version = NEW_ARRAY(layouts->arena, int, count);
    bool knows = false;
    for (int i = 0; i < count; i++) {
        const Storage *tensor = layouts->tensors.items[i];
        int last = tensor->frame->shape.rank - 1;
        bool chosen = whom == i || whom == ALL || (whom == INPUTS && tensor->kind == STORAGE_IN);
        version[i] = !chosen || (back == DENSE && !last) ? last
                     : back < 0                          ? back
                     : back < last                       ? last - back
                                                         : 0;
        knows |= version[i] != ANY;
    }
    LIST_EACH (other, layouts->versions)
        if (!memcmp(*other, version, sizeof *version * (size_t)count)) return;
    if (knows && layouts->versions.count < layouts->most)
        LIST_PUSH(layouts->arena, layouts->versions, version);
}

// The likeliest first. A version that knows less is tested later than those that it would hide.
static void propose_all(Layouts *layouts) {
    int count = layouts->tensors.count;
    // Dense rows can be joined end to end, which does nothing for a product.
    if (layouts->most > 1 && !layouts->has_product) propose(layouts, ALL, DENSE);
    propose(layouts, ALL, 0);
    int most = layouts->most;
    bool has_output = false;
    LIST_EACH (tensor, layouts->tensors) has_output |= (*tensor)->kind != STORAGE_IN;
    layouts->most -= has_output && most == MOST_VERSIONS; // Keeps a place for the last.
    for (int back = 1; back < RANK_LIMIT; back++) {
        propose(layouts, INPUTS, back);
        for (int i = 0; i < count; i++)
            if (layouts->tensors.items[i]->kind == STORAGE_IN) propose(layouts, i, back);
        propose(layouts, ALL, back);
        for (int i = 0; i < count; i++) propose(layouts, i, back);
    }
    layouts->most = most;
    propose(layouts, INPUTS, ANY);
}

// Whether a tensor has a layout. Notes in `known` what its strides then are.
static Inst *test_layout(Builder *builder, const Storage *tensor, int layout, Map *known) {
    const Frame *frame = tensor->frame;
    SymTable *syms = builder->function->syms;
    Sym one = sym_constant(syms, 1), dense = one;
    Inst *holds = build_constant(builder, DTYPE_BOOL, constant_bool(true));
    for (int axis = frame->shape.rank - 1; axis >= 0; axis--) {
        Sym extent = frame->shape.extents[axis], wanted = layout == DENSE ? dense : one;
        dense = sym_mul(dense, extent);
        if (layout != DENSE && layout != axis) continue;
        Sym stride = storage_stride(tensor, axis);
        map_put(builder->arena, known, sym_atom(stride), wanted);
        Inst *fits = BUILD(builder, OP_EQ, build_sym(builder, stride), build_sym(builder, wanted));
        Inst *is_moot = BUILD(builder, OP_LE, build_sym(builder, extent), build_sym(builder, one));
        holds = BUILD(builder, OP_AND, holds, BUILD(builder, OP_OR, fits, is_moot));
    }
    return holds;
}

// Appends a version of `body` under its test, and moves the builder to where that has failed.
static void add_version(Builder *builder, const Layouts *layouts, const int *version,
                        const Block *body) {
    Map known = {0};
    Inst *holds = build_constant(builder, DTYPE_BOOL, constant_bool(true));
    for (int i = 0; i < layouts->tensors.count; i++)
        holds = BUILD(builder, OP_AND, holds,
                      test_layout(builder, layouts->tensors.items[i], version[i], &known));
    Inst *choice = build_if(builder, holds);
    builder->block = choice->body;
    build_version(builder, body, &known);
    builder->block = choice->otherwise;
}

void transform_layouts(Function *kernel) {
    Arena *arena = sym_arena(kernel->syms);
    Layouts layouts = {arena};
    LIST_EACH (parameter, kernel->parameters)
        if (parameter->is_strided && parameter->storage->frame->shape.rank)
            LIST_PUSH(arena, layouts.tensors, parameter->storage);
    Block *body = kernel->body;
    if (!layouts.tensors.count || !body->first) return;
    block_walk(body, measure, &layouts);
    layouts.most = TOTAL_SIZE / (layouts.size + 1);
    int most = kernel->device == DEVICE_CPU ? MOST_VERSIONS : MOST_GPU_VERSIONS;
    if (layouts.most > most) layouts.most = most;
    if (layouts.most < LEAST_VERSIONS) layouts.most = LEAST_VERSIONS;
    propose_all(&layouts);

    kernel->body = NEW(arena, Block);
    Builder builder = {arena, kernel, kernel->body, .span = kernel->span,
                       .facts = body->first->facts};
    LIST_EACH (version, layouts.versions) add_version(&builder, &layouts, *version, body);
    block_move(body, builder.block, NULL);
}
