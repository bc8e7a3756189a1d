// Makes functions and instructions.
#include "ir/build.h"

Function *function_new(Arena *arena, const char *name, Span span) {
    return MAKE(arena, Function, .name = name, .span = span, .entry = NEW(arena, Block),
                .body = NEW(arena, Block), .syms = sym_table_new(arena));
}

Builder builder_before(Function *function, Inst *inst) {
    return (Builder){sym_arena(function->syms),
                     function,
                     inst->block,
                     inst,
                     inst->span,
                     inst->facts,
                     inst->interior};
}

Builder builder_after(Function *function, Inst *inst) {
    Builder builder = builder_before(function, inst);
    builder.before = inst->next;
    return builder;
}

Builder builder_inside(Builder builder, Block *block) {
    builder.block = block;
    builder.before = NULL;
    return builder;
}

static void *copy_array(Builder *builder, const void *items, int count, size_t item_bytes) {
    return count ? arena_copy(builder->arena, items, item_bytes * (size_t)count) : NULL;
}

Inst *build_inst(Builder *builder, const Inst *inst) {
    Inst *copy = arena_copy(builder->arena, inst, sizeof *inst);
    copy->id = builder->function->inst_count++;
    copy->operands = (Inst **)copy_array(builder, (const void *)inst->operands, inst->operand_count,
                                         sizeof(Inst *));
    copy->span = builder->span;
    copy->facts = builder->facts;
    copy->interior = builder->interior;
    inst_insert(copy, builder->block, builder->before);
    return copy;
}

// An instruction whose operands are `first` and then `rest`, with the dtype and shape of `first`.
static Inst *build_on(Builder *builder, Op op, Inst *first, int count, Inst *const *rest) {
    Inst *inst = build_inst(builder, &(Inst){.op = op});
    inst->operand_count = count + 1;
    inst->operands = NEW_ARRAY(builder->arena, Inst *, count + 1);
    inst->operands[0] = first;
    for (int i = 0; i < count; i++) inst->operands[i + 1] = rest[i];
    if (op_info(op)->op_class == CLASS_STATEMENT) return inst;
    inst->dtype = first->dtype;
    inst->shape = first->shape;
    return inst;
}

Inst *build_constant(Builder *builder, DType dtype, Constant value) {
    value = constant_convert(value, dtype);
    return build_inst(builder, &(Inst){.op = OP_CONSTANT, .dtype = dtype, .constant = value});
}

Inst *build_sym(Builder *builder, Sym sym) {
    return build_inst(builder, &(Inst){.op = OP_SYM, .dtype = DTYPE_I64, .sym = sym});
}

Inst *build_parameter(Builder *builder, int index, DType dtype) {
    return build_inst(builder, &(Inst){.op = OP_PARAMETER, .dtype = dtype, .index = index});
}

Inst *build_new_parameter(Builder *builder, DType dtype) {
    Function *function = builder->function;
    LIST_PUSH(builder->arena, function->parameters, (Parameter){PARAMETER_SCALAR, .dtype = dtype});
    return build_parameter(builder, function->parameters.count - 1, dtype);
}

Inst *build_iota(Builder *builder, Sym extent) {
    return build_inst(builder, &(Inst){.op = OP_IOTA, .dtype = DTYPE_I64, .shape = {1, {extent}}});
}

Inst *build_load(Builder *builder, const View *view) {
    return build_inst(builder, &(Inst){.op = OP_LOAD,
                                       .dtype = view->frame->dtype,
                                       .shape = view->map.shape,
                                       .view = view});
}

Inst *build_reindex(Builder *builder, Inst *value, const IndexMap *map) {
    if (index_map_is_identity(map, &value->shape)) return value;
    Inst *inst = build_on(builder, OP_REINDEX, value, 0, NULL);
    inst->shape = map->shape;
    inst->map = arena_copy(builder->arena, map, sizeof *map);
    return inst;
}

Inst *build_reshape(Builder *builder, Inst *value, const Shape *shape) {
    if (shape_identical(&value->shape, shape)) return value;
    Inst *inst = build_on(builder, OP_RESHAPE, value, 0, NULL);
    inst->shape = *shape;
    return inst;
}

Inst *build_window(Builder *builder, Inst *value, int axis, Sym size) {
    Inst *inst = build_on(builder, OP_WINDOW, value, 0, NULL);
    inst->shape = shape_of_windows(&value->shape, axis, size);
    inst->axis = axis;
    return inst;
}

Inst *build_diagonal(Builder *builder, Inst *value) {
    int first = value->shape.rank - 2;
    Inst *index = build_iota(builder, value->shape.extents[first]);
    return build_gather(builder, value, first, 2, (Inst *[]){index, index});
}

Inst *build_broadcast(Builder *builder, Inst *value, const Shape *shape) {
    IndexMap map = index_map_identity(builder->function->syms, &value->shape);
    map.shape = *shape;
    for (int i = 0; i < map.source_rank; i++) {
        AxisMap *axis = &map.source[i];
        axis->axis += shape->rank - map.source_rank;
        if (axis->axis >= 0 &&
            (!sym_is(value->shape.extents[i], 1) || sym_is(shape->extents[axis->axis], 1)))
            continue;
        *axis = (AxisMap){axis->start, axis->start, -1};
    }
    return build_reindex(builder, value, &map);
}

static Inst *build_retype(Builder *builder, Op op, Inst *value, DType dtype) {
    if (value->dtype == dtype) return value;
    Inst *inst = build_on(builder, op, value, 0, NULL);
    inst->dtype = dtype;
    return inst;
}

Inst *build_convert(Builder *builder, Inst *value, DType dtype) {
    return build_retype(builder, OP_CONVERT, value, dtype);
}

Inst *build_bitcast(Builder *builder, Inst *value, DType dtype) {
    return build_retype(builder, OP_BITCAST, value, dtype);
}

// The shape of the first value that is not a scalar.
static const Shape *common_shape(int count, Inst *const *values) {
    int i = 0;
    while (i < count - 1 && values[i]->shape.rank == 0) i++;
    return &values[i]->shape;
}

Shape gathered_shape(const Inst *inst) {
    if (inst->op == OP_GATHER) return inst->shape;
    return shape_gathered(&inst->view->map.shape, inst->axis, inst->operand_count - 1,
                          &inst->operands[1]->shape);
}

Inst *build_gather(Builder *builder, Inst *value, int axis, int count, Inst *const *indices) {
    Inst *inst = build_on(builder, OP_GATHER, value, count, indices);
    inst->shape = shape_gathered(&value->shape, axis, count, common_shape(count, indices));
    inst->axis = axis;
    return inst;
}

Inst *build_extend(Builder *builder, Inst *value, int axis, Sym before, Sym extent, Op border,
                   Inst *fill) {
    Sym zero = sym_constant(extent->table, 0), last = sym_add(before, value->shape.extents[axis]);
    if (prove_le(builder->facts, before, zero) == ANSWER_YES &&
        prove_le(builder->facts, extent, last) == ANSWER_YES) {
        IndexMap slice = index_map_identity(extent->table, &value->shape);
        slice.shape.extents[axis] = extent;
        slice.source[axis].start = sym_sub(zero, before);
        return build_reindex(builder, value, &slice);
    }
    if (!fill) fill = build_constant(builder, value->dtype, constant_bool(false));
    Inst *inst = build_on(builder, OP_EXTEND, value, 1, &fill);
    inst->shape.extents[axis] = extent;
    inst->axis = axis, inst->before = before, inst->border = border;
    return inst;
}

Inst *build_elementwise(Builder *builder, Op op, Inst *const *operands) {
    int count = op_info(op)->operands;
    Inst *inst = build_on(builder, op, operands[0], count - 1, operands + 1);
    inst->dtype = op_result(op, operands[count - 1]->dtype);
    inst->shape = *common_shape(count, operands);
    return inst;
}

Inst *build_routine(Builder *builder, const char *name, int variant, Inst *value, DType dtype,
                    Sym extent) {
    Inst *inst = build_on(builder, OP_ROUTINE, value, 0, NULL);
    inst->callee = library_find(name), inst->variant = variant;
    inst->dtype = dtype;
    inst->shape.extents[value->shape.rank - 1] = extent;
    return inst;
}

Inst *build_call(Builder *builder, const Definition *callee, Inst *const *operands) {
    Inst *inst = build_on(builder, OP_CALL, operands[0], callee->arity - 1, operands + 1);
    inst->callee = callee;
    inst->shape = *common_shape(callee->arity, operands);
    return inst;
}

static Inst *drop_axes(Inst *inst, unsigned axes) {
    Shape kept = {0};
    for (int i = 0; i < inst->shape.rank; i++)
        if (!(axes >> i & 1)) kept.extents[kept.rank++] = inst->shape.extents[i];
    inst->shape = kept;
    inst->axes = axes;
    return inst;
}

Inst *build_reduce(Builder *builder, Op combine, Inst *value, unsigned axes) {
    Inst *inst = build_on(builder, OP_REDUCE, value, 0, NULL);
    inst->combine = combine;
    return drop_axes(inst, axes);
}

Inst *build_dot(Builder *builder, Inst *a, Inst *b, unsigned axes) {
    Inst *inst = build_on(builder, OP_DOT, a, 1, &b);
    inst->combine = OP_ADD;
    return drop_axes(inst, axes);
}

Inst *build_along(Builder *builder, Op op, Inst *value, int axis) {
    Inst *inst = build_on(builder, op, value, 0, NULL);
    inst->axis = axis;
    if (op == OP_CUMSUM) return inst;
    inst->dtype = DTYPE_I64;
    return drop_axes(inst, 1U << axis);
}

Inst *build_scan(Builder *builder, const Function *combiner, Inst *const *operands, int axis,
                 int member) {
    Inst *inst = build_on(builder, OP_SCAN, operands[0], combiner->results.count - 1, operands + 1);
    inst->dtype = operands[member]->dtype;
    inst->combine = OP_SCAN, inst->combiner = combiner;
    inst->axis = axis, inst->member = member;
    return inst;
}

Inst **build_inlined(Builder *builder, const Function *function, Inst *const *arguments) {
    Inst **copies = NEW_ARRAY(builder->arena, Inst *, function->inst_count);
    BLOCK_EACH (step, function->body) {
        Inst copy = *step, *operands[MAX_OPERANDS];
        for (int i = 0; i < step->operand_count; i++) operands[i] = copies[step->operands[i]->id];
        copy.operands = operands;
        if (step->operand_count > 0) copy.shape = *common_shape(step->operand_count, operands);
        copies[step->id] =
            step->op == OP_PARAMETER ? arguments[step->index] : build_inst(builder, &copy);
    }
    return copies;
}

Sym build_bind(Builder *builder, Inst *value, const char *name, int64_t low, int64_t high) {
    Inst *inst = build_on(builder, OP_BIND, value, 0, NULL);
    inst->sym = sym_variable(builder->function->syms, name, low, high, inst);
    return inst->sym;
}

const Storage *build_allocate(Builder *builder, const char *name, DType dtype, const Shape *shape) {
    const Storage *storage =
        storage_new(builder->function->syms, STORAGE_LOCAL, name, builder->span, dtype, shape);
    build_inst(builder, &(Inst){.op = OP_ALLOCATE, .storage = storage});
    return storage;
}

Inst *build_store(Builder *builder, const View *view, Inst *value) {
    Inst *inst = build_on(builder, OP_STORE, value, 0, NULL);
    inst->view = view;
    return inst;
}

Inst *build_scatter(Builder *builder, const View *view, int axis, int count, Inst *const *indices,
                    Op combine, Inst *value) {
    Inst *inst = build_on(builder, OP_SCATTER, value, count, indices);
    inst->view = view;
    inst->axis = axis;
    inst->combine = combine;
    return inst;
}

Inst *build_check(Builder *builder, Inst *condition, ErrorClass error, const char *const *texts,
                  int value_count, Inst *const *values) {
    Inst *inst = build_on(builder, OP_CHECK, condition, value_count, values);
    inst->error = error;
    inst->texts = (const char *const *)copy_array(builder, (const void *)texts, value_count + 1,
                                                  sizeof *texts);
    return inst;
}

Inst *build_print(Builder *builder, int count, const PrintItem *items) {
    items = copy_array(builder, items, count, sizeof *items);
    return build_inst(builder, &(Inst){.op = OP_PRINT, .items = items, .item_count = count});
}

Inst *build_for(Builder *builder, const char *name, Sym count, bool parallel) {
    Inst *inst = build_loop(builder);
    Int128 most = sym_range(count).high;
    if (most > INT64_MAX) most = INT64_MAX;
    inst->op = OP_FOR;
    inst->sym = sym_variable(count->table, name, 0, most > 0 ? (int64_t)most - 1 : 0, inst);
    inst->count = count;
    inst->parallel = parallel;
    return inst;
}

Inst *build_loop(Builder *builder) {
    Inst *inst = build_inst(builder, &(Inst){.op = OP_LOOP});
    inst->body = MAKE(builder->arena, Block, .owner = inst);
    return inst;
}

Inst *build_if(Builder *builder, Inst *condition) {
    Inst *inst = build_on(builder, OP_IF, condition, 0, NULL);
    inst->body = MAKE(builder->arena, Block, .owner = inst);
    inst->otherwise = MAKE(builder->arena, Block, .owner = inst);
    return inst;
}

Inst *build_jump(Builder *builder, Op op) { return build_inst(builder, &(Inst){.op = op}); }
