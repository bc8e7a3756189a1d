// What the compiler knows about the machine that code will run on: its instructions and caches,
// from the table in cpus.c, and the numbers to tune by, from the table in tuning.def.
#pragma once

#include "ir/ir.h"

typedef enum Architecture {
    ARCHITECTURE_X86_64,
    ARCHITECTURE_AARCH64,
    ARCHITECTURE_WASM32,
    ARCHITECTURE_NVPTX
} Architecture;

typedef enum System { SYSTEM_LINUX, SYSTEM_MACOS, SYSTEM_WINDOWS, SYSTEM_WASI } System;

typedef struct Tuning {
#define TUNE(name, value) int name;
#include "machine/tuning.def"
#undef TUNE
} Tuning;

// How the instructions that multiply whole matrices want their operands packed.
typedef struct MatrixShape {
    int panel;       // Rows, or columns, in a panel.
    int words;       // Of a row or a column, that lie together and make one step.
    int steps;       // That an instruction takes.
    bool keeps_rows; // A panel of rows goes row by row, and not step by step.
} MatrixShape;

typedef struct Target {
    Architecture architecture;
    System system;
    // As LLVM spells them, but `cpu` names the variant, so an extension's has a suffix. Code is
    // tuned for `model`, but uses only the instructions of `features`.
    const char *triple, *cpu, *features, *model;
    unsigned needs; // The same instructions, as the runtime's `KDSL_RT_CPU_` bits.
    // A tensor, or a piece of workspace, has fewer bytes than 2 to this power.
    int address_bits;
    int vector_bits;
    int vector_registers;
    int masked_bytes; // The narrowest element that has cheap masked loads and stores; 0 for none.
    bool has_fma;
    bool has_rounding; // floor and its kin are instructions.
    bool has_f16;      // Conversions between f16 and f32 are instructions.
    bool has_bf16;     // So are those between bf16 and f32.
    bool has_estimate; // So are `near_exp2` and its kin, and the `minimum` and `maximum` of f32s.
    bool has_scale;    // So is multiplying by a power of two, given its exponent.
    bool has_lookup;   // So is picking each lane from a table of 32 floats.
    bool has_compress; // So is packing the lanes that a mask selects.
    // So are `dot_bytes`, `dot_signed`, `dot_pairs` and `dot_halves`.
    bool has_byte_dot, has_signed_dot, has_pair_dot, has_half_dot;
    int dot_bits; // The widest register for those.
    MatrixShape matrix;
    int l1_bytes, l2_bytes;
    Tuning tuning;
    const struct Target *gpu; // Unless NULL, this is only the host, and that does the work.
    // The same with more instructions for sums of products, or NULL. A kernel is staged once for
    // both, and gets code for that one too if it would use them.
    const struct Target *extension;
} Target;

// What the command line asked for. Zeroes mean the defaults.
typedef struct TargetRequest {
    const char *triple; // This machine's by default.
    const char *cpus;   // `native` by default, or the baseline of another architecture.
    int vector_bits;
    bool fast_bf16; // Instructions that flush subnormals may multiply bf16s.
    bool amx;
    bool miniature; // Tune as for tiny caches and few threads, by miniature.def.
} TargetRequest;

// The variants of one object. A call runs the first that its CPU supports.
typedef struct Targets {
    const Target *items;
    int count;
    // A kernel for the GPU has only this one, which runs on any CPU of the architecture.
    const Target *cuda;
    bool foreign; // Whether they are for another architecture or system than this machine's.
    LIST(const char *) warnings; // Of what was asked for and is left out.
} Targets;

// `host` and `host_cpu` are this machine's triple and CPU, as LLVM spells them. Returns NULL, or a
// phrase that says what is wrong with the request.
const char *machine_resolve(Arena *arena, const TargetRequest *request, const char *host,
                            const char *host_cpu, Targets *targets);

// The instruction that computes `op`, one of the `dot_` primitives, or NULL if `target` has none.
const char *machine_dot_name(const Target *target, Op op);
// The same for whole matrices of words.
const char *machine_matrix_name(const Target *target, Op op);
