// What the files of the back end share: the LLVM module being built, and the function being
// translated into it.
#pragma once

#include "llvm/backend.h"
#include "llvm/siblings.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

typedef LLVMValueRef Value;
typedef LLVMTypeRef Type;
typedef LLVMBasicBlockRef Label;

typedef struct Unit {
    Arena *arena;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMBuilderRef aside; // For adding to a place that `builder` has passed.
    Type nothing, i1, i8, i32, i64, pointer;
    Map strings;
    Siblings siblings;
    struct Debug *debug; // NULL without -g.
    LLVMTargetMachineRef machine;
    const Target *target; // Any variant's, for its architecture and system. NULL for a GPU.
    const BackendOptions *options;
    Map gpus;                            // Their machines, by name.
    LIST(LLVMTargetMachineRef) machines; // All of those, to dispose of.
} Unit;

#define VALUES(...) (Value[]){__VA_ARGS__}, COUNT_OF(((Value[]){__VA_ARGS__}))

// unit.c: types, constants, declarations and calls.

// Sets up only the part of LLVM that is needed.
void unit_initialize(Architecture architecture);

// Narrow floats are their bits, as integers, so LLVM never computes with them.
Type unit_type(Unit *unit, LoopType type);
int unit_lane_count(Value value); // 1 for a scalar.
// `element`, with as many lanes as `like` has.
Type unit_lanes_of(Type like, Type element);
// A constant in every lane of `type`.
Value unit_integer(Type type, int64_t value);
Value unit_float(Type type, double value);
Value unit_table(Unit *unit, const char *bytes, size_t count);
Value unit_bytes(Unit *unit, const char *data, size_t count);
Value unit_string(Unit *unit, const char *text);

// A function that only this module sees. With no `target` it runs on any CPU of the architecture.
Value unit_function(Unit *unit, const char *name, Type type, const Target *target);
void unit_attribute(Unit *unit, Value function, unsigned index, const char *name, uint64_t value);
Label unit_label(Unit *unit, const char *name); // At the end of the builder's function.
// Goes on at `joined`, with the one of two `values` that control brings from each of the `ways`.
Value unit_merge(Unit *unit, Label joined, Value *values, Label *ways);
// Starts a function that runs on any CPU.
Value unit_begin(Unit *unit, const char *name, Type type, Span span);
Value *unit_arguments(Unit *unit, Value function);

// Calls a function of the runtime or libm. Arguments from `variadic` on are, if that is not 0.
Value unit_call(Unit *unit, const char *name, Type result, int variadic, Value *arguments,
                int count);
// `overloads` are the types that complete the intrinsic's name, if in this LLVM any do.
Value unit_intrinsic(Unit *unit, const char *name, Type *overloads, int overload_count,
                     Value *arguments, int count);
// Starts the loop that ends with `latch` on 32 bytes. A tiny one that lies across two lines of the
// cache takes half as long again.
void unit_align_loop(Unit *unit, Value latch);
// Says that a branch or a select seldom goes its first way.
void unit_mark_rare(Unit *unit, Value choice);
void unit_branch_rarely(Unit *unit, Value condition, Label rare, Label usual);
void unit_promise(Unit *unit, Value call, const char *attribute);
void unit_promise_pure(Unit *unit, Value call); // It only computes its result.
// Passes a value through empty assembly, which LLVM may move unless it is `in_place`.
Value unit_hold(Unit *unit, Value value, const char *constraints, bool in_place);
// The same integer, of which LLVM then knows nothing.
Value unit_opaque(Unit *unit, Value value);
void unit_metadata(Unit *unit, Value instruction, const char *kind, LLVMMetadataRef node);

#define LLVM_EACH(Kind, item, whole)                                                               \
    for (__auto_type item = LLVMGetFirst##Kind(whole); item; (item) = LLVMGetNext##Kind(item))

// compile.c: a module's way from nothing to code.

LLVMTargetMachineRef compile_machine(Arena *arena, const Target *target, const char *cpu,
                                     const BackendOptions *options);
// Has the baseline instructions, to which each variant's functions add their own.
LLVMTargetMachineRef compile_baseline(Arena *arena, const Target *target,
                                      const BackendOptions *options);
Unit compile_begin(Arena *arena, LLVMContextRef context, LLVMTargetMachineRef machine,
                   const BackendOptions *options);
void compile_end(Unit *unit, BackendFormat format, Text *out);
// These two are steps of that, and need only a unit's arena, context, module and machine.
void compile_run_passes(const Unit *unit, const char *passes);
void compile_generate(const Unit *unit, BackendFormat format, Text *out);

// parts.c: `compile_generate` for an ELF object, on several threads. Does nothing and returns false
// if the module is too small to gain.
bool parts_generate(const Unit *unit, Text *out);

// gpu.c

// Compiles a GPU's entry to PTX, and gives its `kdsl_rt_cuda_function` in the host's module.
Value gpu_entry(Unit *host, const Target *target, const LoopInst *inst);
Value gpu_shared(Unit *unit);
Value gpu_assembly(Unit *unit, const LoopInst *inst, Value *operands);
// The function that takes a stream where `run` takes the record of a call.
Value gpu_wrap_call(Unit *unit, Value run, Span span);

// function.c: control flow.

// The loop IR's function as an LLVM function for `target`, or else for any CPU.
Value function_translate(Unit *unit, const LoopFunction *function, const char *name, Span span,
                         const Target *target, bool any_cpu);

// primitive.c, special.c, compress.c, lanes.c: arithmetic and rearrangement, given the values of
// the operands.

Value primitive_translate(Unit *unit, const Target *target, const LoopInst *inst, Value *operands);
Value special_matrix(Unit *unit, const Target *target, const LoopInst *inst, Value *operands);
Value special_translate(Unit *unit, const Target *target, const LoopInst *inst, Value *operands);
// WebAssembly's vector of f64s as f32s, or with saturation as i32s or u32s.
Value special_from_f64(Unit *unit, Value vector, DType to);
Value compress_translate(Unit *unit, const Target *target, const LoopInst *inst, Value *operands);
Value lanes_constant(Unit *unit, const LoopInst *inst);
Value lanes_count_up(Unit *unit, const LoopInst *inst);
Value lanes_at(Unit *unit, Value vector, int lane);
Value lanes_as_vector(Unit *unit, Value value); // A scalar becomes a vector of one.
Value lanes_as_bits(Unit *unit, Value bools);   // An integer with a bit for each.
Value lanes_any(Unit *unit, Value bools);
// Lane i is lane `picks[i]` of two vectors of one length, or anything if that is negative.
Value lanes_pick(Unit *unit, Value left, Value right, const int *picks, int count);
Value lanes_splat(Unit *unit, Value scalar, int lanes);
Value lanes_join(Unit *unit, const LoopInst *inst, Value *scalars);
Value lanes_shuffle(Unit *unit, const LoopInst *inst, Value *operands);
Value lanes_search(Unit *unit, const LoopInst *inst, Value bools);
Value lanes_pin(Unit *unit, const Target *target, const LoopInst *inst, Value value);

// helper.c: calls the library's `fn` of that name, for what `target` has no instructions for. It
// takes scalars of one `dtype`, and is made of primitives alone.
Value helper_call(Unit *unit, const Target *target, const char *name, DType dtype, Value *arguments,
                  int count);

// memory.c: what touches memory, given the values of the operands.

typedef struct Memory {
    Unit *unit;
    const Target *target;
    Map slots;               // From a slot's instruction to its `struct Slot`.
    LIST(struct Slot *) all; // In order.
} Memory;

// Stack space in the entry block of the builder's function.
Value memory_local(Unit *unit, Type type, unsigned alignment);
Value memory_offset(Unit *unit, Value pointer, Value bytes);
// Whether it is a CPU's slot for one vector that is written before it is read. That seldom stays
// in memory, so marking its life and its accesses would only take LLVM's time.
bool memory_is_register(const Memory *memory, const LoopInst *inst);
Value memory_translate(Memory *memory, const LoopInst *inst, Value *operands);
// Gives a value to what slots may read before it is written. Call it once all is translated.
void memory_finish(Memory *memory);

// modes.c: the floating-point control register.

Value modes_read(Unit *unit, Architecture architecture);
void modes_write(Unit *unit, Architecture architecture, Value modes);
// `modes`, but rounding to nearest and with no traps.
Value modes_for_kernel(Unit *unit, Architecture architecture, Value modes);
// Whether the register is like that already. A test `in_haste` may overlook traps.
Value modes_suit_kernel(Unit *unit, Architecture architecture, bool in_haste);

// stack.c: for WebAssembly alone.

// A status for the builder's function to return at once, unless it is 0.
Value stack_test(Unit *unit);
// Returns `status` from the builder's function, or an error if it came from such a test.
void stack_report(Unit *unit, Value status, Span span);

// export.c: what users of the object see.

void export_kernel(Unit *unit, const Targets *targets, const LoopKernel *variants,
                   const char *prefix);

// descriptor.c

// The lowest version of the runtime that understands the kernel's descriptor.
int descriptor_version(Arena *arena, const Function *kernel);
void descriptor_export(Unit *unit, const Function *kernel, const char *prefix, Value run,
                       Value extents);
// Exports the descriptor of a generic kernel, given its first instance, if all have been exported.
void descriptor_export_generic(Unit *unit, const Function *first, const char *prefix);

// debug.c: line tables. All but the first do nothing without -g.

void debug_begin(Unit *unit, const Source *source);
void debug_function(Unit *unit, Value function, Span span);
// Says where what the builder makes next comes from.
void debug_locate(Unit *unit, Span span);
void debug_end(Unit *unit);

// versions.c: the intrinsics that differ between LLVM 19 and 22.

// Each takes one address or a vector of them, with any alignment.
Value versions_masked_load(Unit *unit, Type type, Value address, Value mask);
Value versions_hide_mask(Unit *unit, const Target *target, Value mask, int lanes);
Value versions_masked_store(Unit *unit, Value value, Value address, Value mask);
Value versions_lifetime(Unit *unit, bool start, Value local);
// Gives an entry NVVM's "maxntid" or "minctasm".
void versions_guard_loads(const Unit *unit);
void versions_annotate(Unit *unit, Value entry, const char *name, int number);
