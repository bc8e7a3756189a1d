// The table of CPUs, and how the command line's names become targets.
//
// A CPU is a set of instructions that the runtime can test for, and a name to tune for. Code never
// uses the rest of what that CPU has, so the test at a kernel's first call is exact.
//
// The newest instructions, and those that `portable` adds to a level, serve only sums of narrow
// products. They are left to a target's extensions, for which other kernels get no code.
#include "machine/machine.h"

#include <fnmatch.h>
#include <kdsl/abi.h>
#include <string.h>

enum {
    V2 = KDSL_RT_CPU_V2,
    V3 = V2 | KDSL_RT_CPU_V3,
    V4 = V3 | KDSL_RT_CPU_V4,
    V3_VNNI = V3 | KDSL_RT_CPU_AVX_VNNI,
    V4_VNNI = V4 | KDSL_RT_CPU_AVX512_VNNI,
    V4_VBMI = V4_VNNI | KDSL_RT_CPU_AVX512_VBMI,
    V4_BF16 = V4_VBMI | KDSL_RT_CPU_AVX512_BF16,
    V4_AMX = V4_BF16 | KDSL_RT_CPU_AMX,

    ARM_DOT = KDSL_RT_CPU_DOTPROD,
    ARM_MATRIX = ARM_DOT | KDSL_RT_CPU_I8MM | KDSL_RT_CPU_BF16,
};

typedef struct Feature {
    unsigned bit;
    const char *llvm;
    // If it can extend a target: what that adds to the name, and which instructions the target
    // must have, and lack. Each extension is built on those above it.
    const char *suffix;
    unsigned with, without;
} Feature;

static const Feature x86_features[] = {
    {KDSL_RT_CPU_V2, ",+cx16,+popcnt,+sahf,+sse4.2"},
    {KDSL_RT_CPU_V3, ",+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"},
    {KDSL_RT_CPU_V4, ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"},
    {KDSL_RT_CPU_AVX512_VNNI, ",+avx512vnni", "+vnni", V4},
    {KDSL_RT_CPU_AVX_VNNI, ",+avxvnni", "+vnni", V3, KDSL_RT_CPU_V4},
    {KDSL_RT_CPU_AVX512_VBMI, ",+avx512vbmi"},
    {KDSL_RT_CPU_AVX512_BF16, ",+avx512bf16", "+bf16", V4},
    {KDSL_RT_CPU_AMX, ",+amx-tile,+amx-int8,+amx-bf16", "+amx", V4},
    {0},
};

static const Feature aarch64_features[] = {
    {KDSL_RT_CPU_DOTPROD, ",+dotprod", "+dotprod"},
    {KDSL_RT_CPU_I8MM, ",+i8mm", "+i8mm"},
    {KDSL_RT_CPU_BF16, ",+bf16", "+bf16"},
    {0},
};

typedef struct Cpu {
    const char *name;
    unsigned needs;
    int l1_kib, l2_kib; // A core's own data caches.
    bool slow_bypass;   // One core stores faster through its caches than past them.
    bool fast_gather;   // Its AVX2 gathers beat scalar loads.
    unsigned optional;  // Not in the tables: the instructions that are left to extensions.
} Cpu;

// Each table starts with its architecture's levels, lowest first.
static const Cpu x86_cpus[] = {
    {"x86-64", 0, 32, 256},
    {"x86-64-v2", V2, 32, 256},
    {"x86-64-v3", V3, 32, 512},
    {"x86-64-v4", V4, 32, 1024},
    {"core2", 0, 32, 1024},
    {"nehalem", V2, 32, 256},
    {"westmere", V2, 32, 256},
    {"sandybridge", V2, 32, 256},
    {"ivybridge", V2, 32, 256},
    {"haswell", V3, 32, 256},
    {"broadwell", V3, 32, 256},
    {"skylake", V3, 32, 256, .fast_gather = true},
    {"alderlake", V3_VNNI, 48, 1280, .fast_gather = true},
    {"raptorlake", V3_VNNI, 48, 2048, .fast_gather = true},
    {"meteorlake", V3_VNNI, 48, 2048, .fast_gather = true},
    {"arrowlake", V3_VNNI, 48, 3072, .fast_gather = true},
    {"lunarlake", V3_VNNI, 48, 2560, .fast_gather = true},
    {"sierraforest", V3_VNNI, 32, 1024},
    {"skylake-avx512", V4, 32, 1024, true},
    {"cascadelake", V4_VNNI, 32, 1024, true},
    {"cooperlake", V4_VNNI | KDSL_RT_CPU_AVX512_BF16, 32, 1024, true},
    {"icelake-client", V4_VBMI, 48, 512},
    {"icelake-server", V4_VBMI, 48, 1280},
    {"tigerlake", V4_VBMI, 48, 1280},
    {"rocketlake", V4_VBMI, 48, 512},
    {"sapphirerapids", V4_AMX, 48, 2048},
    {"emeraldrapids", V4_AMX, 48, 2048},
    {"graniterapids", V4_AMX, 48, 2048},
    {"znver1", V3, 32, 512},
    {"znver2", V3, 32, 512},
    {"znver3", V3, 32, 512},
    {"znver4", V4_BF16, 32, 1024},
    {"znver5", V4_BF16, 48, 1024},
};

static const Cpu aarch64_cpus[] = {
    {"generic", 0, 32, 512},
    {"cortex-a53", 0, 32, 128},
    {"cortex-a55", ARM_DOT, 32, 128},
    {"cortex-a72", 0, 32, 256},
    {"cortex-a76", ARM_DOT, 64, 512},
    {"cortex-a78", ARM_DOT, 32, 512},
    {"cortex-x1", ARM_DOT, 64, 1024},
    {"neoverse-n1", ARM_DOT, 64, 1024},
    {"neoverse-n2", ARM_MATRIX, 64, 1024},
    {"neoverse-v1", ARM_MATRIX, 64, 1024},
    {"neoverse-v2", ARM_MATRIX, 64, 1024},
    {"ampere1", ARM_MATRIX, 64, 2048},
    {"apple-m1", ARM_DOT, 128, 3072},
    {"apple-m2", ARM_MATRIX, 128, 4096},
    {"apple-m3", ARM_MATRIX, 128, 4096},
    {"apple-m4", ARM_MATRIX, 128, 4096},
};

// An engine refuses a whole module for one instruction that it lacks, so there is nothing to choose
// at run time. The caches are a guess at what it runs on.
static const Cpu wasm_cpus[] = {{"simd128", 0, 32, 512, .slow_bypass = true}};

typedef struct Family {
    Architecture architecture;
    const char *name, *other_name; // As a triple starts.
    const Cpu *cpus;
    int cpu_count, level_count;
    const char *baseline;
    const Feature *features;
    // What no variant may depend on: older runtimes do not report it, and Linux may refuse AMX.
    unsigned optional;
    unsigned bf16; // These flush subnormals, so they are used only on request.
} Family;

static const Family families[] = {
    {ARCHITECTURE_X86_64, "x86_64", "amd64", x86_cpus, COUNT_OF(x86_cpus), 4, "+sse2", x86_features,
     KDSL_RT_CPU_AVX512_BF16 | KDSL_RT_CPU_AMX, KDSL_RT_CPU_AVX512_BF16},
    {ARCHITECTURE_AARCH64, "aarch64", "arm64", aarch64_cpus, COUNT_OF(aarch64_cpus), 1, "+neon",
     aarch64_features, KDSL_RT_CPU_I8MM | KDSL_RT_CPU_BF16, KDSL_RT_CPU_BF16},
    {ARCHITECTURE_WASM32, "wasm32", "wasm32", wasm_cpus, COUNT_OF(wasm_cpus), 1,
     "+simd128,+sign-ext,+nontrapping-fptoint,+bulk-memory,+mutable-globals", (Feature[]){{0}}},
};

// An architecture with a system. The code is the same for every vendor and C library, and for every
// version of the system from the one in `triple` on.
typedef struct Platform {
    Architecture architecture;
    System system;
    const char *name, *triple; // As the manual spells it, and as LLVM does.
    const char *least;         // The oldest CPU that it runs on, unless that is the lowest level.
} Platform;

// An architecture alone means its first row.
static const Platform platforms[] = {
    {ARCHITECTURE_X86_64, SYSTEM_LINUX, "x86_64-linux-gnu", "x86_64-unknown-linux-gnu"},
    {ARCHITECTURE_AARCH64, SYSTEM_LINUX, "aarch64-linux-gnu", "aarch64-unknown-linux-gnu"},
    {ARCHITECTURE_X86_64, SYSTEM_MACOS, "x86_64-apple-macos", "x86_64-apple-macosx10.15.0",
     "x86-64-v2"},
    {ARCHITECTURE_AARCH64, SYSTEM_MACOS, "arm64-apple-macos", "arm64-apple-macosx11.0.0",
     "apple-m1"},
    {ARCHITECTURE_X86_64, SYSTEM_WINDOWS, "x86_64-pc-windows-gnu", "x86_64-pc-windows-gnu"},
    {ARCHITECTURE_WASM32, SYSTEM_WASI, "wasm32-wasi", "wasm32-unknown-wasi"},
};

// How a triple may end, after its architecture and perhaps a vendor, as patterns of the shell's.
static const char *const system_spellings[][5] = {
    [SYSTEM_LINUX] = {"-linux", "-linux-gnu", "-linux-musl"},
    [SYSTEM_MACOS] = {"-macos", "-macos[x0-9]*", "-macos-none", "-darwin", "-darwin[0-9]*"},
    [SYSTEM_WINDOWS] = {"-windows", "-windows-gnu", "-windows-gnullvm", "-mingw32"},
    [SYSTEM_WASI] = {"-wasi", "-wasip[12]", "-wasi-musl"},
};

static bool spells(const char *text, size_t length, const char *name) {
    return strlen(name) == length && memcmp(text, name, length) == 0;
}

static const Family *family_of(const char *triple) {
    size_t length = strcspn(triple, "-");
    for (const Family *family = families; family < families + COUNT_OF(families); family++)
        if (spells(triple, length, family->name) || spells(triple, length, family->other_name))
            return family;
    return NULL;
}

static bool spells_system(const char *ending, System system) {
    for (int i = 0; i < COUNT_OF(*system_spellings) && system_spellings[system][i]; i++)
        if (!fnmatch(system_spellings[system][i], ending, 0)) return true;
    return false;
}

static const Platform *platform_of(const char *triple) {
    const Family *family = family_of(triple);
    const char *rest = triple + strcspn(triple, "-");
    for (const Platform *row = platforms; family && row < platforms + COUNT_OF(platforms); row++)
        if (row->architecture == family->architecture &&
            (!*rest || spells_system(rest, row->system) ||
             spells_system(rest + 1 + strcspn(rest + 1, "-"), row->system)))
            return row;
    return NULL;
}

static const char *unknown_platform(Arena *arena, const char *triple) {
    Text text = {.arena = arena};
    text_print(&text, "unknown target `%s`; the choices are %s", triple, platforms->name);
    for (int i = 1; i < COUNT_OF(platforms); i++) text_print(&text, ", %s", platforms[i].name);
    return text_string(&text);
}

static const Cpu *cpu_named(const Family *family, const char *name) {
    for (int i = 0; i < family->cpu_count; i++)
        if (!strcmp(family->cpus[i].name, name)) return &family->cpus[i];
    return NULL;
}

// This machine's row. A virtual machine may hide instructions, so those are the ones found; and a
// CPU that the table lacks is tuned as the highest level that it reaches.
static Cpu native_cpu(const Family *family, const char *name) {
    unsigned found = (unsigned)kdsl_rt_cpu(), known = 0;
    for (int i = 0; i < family->cpu_count; i++) known |= family->cpus[i].needs;
    const Cpu *row = cpu_named(family, name);
    for (int level = family->level_count - 1; !row; level--)
        if (!(family->cpus[level].needs & ~found)) row = &family->cpus[level];
    Cpu cpu = *row;
    cpu.needs = found & known;
    return cpu;
}

static const char *unknown_cpu(Arena *arena, const Family *family, const char *name) {
    Text text = {.arena = arena};
    text_print(&text, "unknown CPU `%s` for %s; the choices are native, portable", name,
               family->name);
    for (int i = 0; i < family->cpu_count; i++) text_print(&text, ", %s", family->cpus[i].name);
    return text_string(&text);
}

typedef LIST(Cpu) Cpus;

// Keeps the list in order of preference. Of two CPUs with the same instructions the second could
// never be chosen, so it is left out, and the first one's name is returned.
static const char *add_cpu(Arena *arena, Cpus *cpus, Cpu cpu) {
    LIST_EACH (other, *cpus) {
        if (other->needs != cpu.needs) continue;
        other->optional |= cpu.optional;
        return other->name;
    }
    LIST_PUSH(arena, *cpus, cpu);
    for (Cpu *at = &cpus->items[cpus->count - 1]; at > cpus->items; at--) {
        unsigned level = cpu.needs & V4, before = at[-1].needs & V4;
        if (level < before || (level == before && cpu.needs < at[-1].needs)) break;
        at[0] = at[-1];
        at[-1] = cpu;
    }
    return NULL;
}

// `host_cpu` is NULL if this machine is of another family.
static const char *add_cpu_named(Arena *arena, Cpus *cpus, const Family *family,
                                 const char *host_cpu, const char *name, Targets *targets) {
    const Cpu *row = cpu_named(family, name);
    if (!row && strcmp(name, "native") != 0) return unknown_cpu(arena, family, name);
    if (!row && !host_cpu)
        return arena_format(
            arena, "`native` is this machine's CPU, which is not %s; name a CPU, or use `portable`",
            family->name);
    Cpu cpu = row ? *row : native_cpu(family, host_cpu);
    cpu.optional = cpu.needs & family->optional;
    cpu.needs &= ~family->optional;
    const char *rival = add_cpu(arena, cpus, cpu);
    if (rival && strcmp(rival, cpu.name) != 0)
        LIST_PUSH(
            arena, targets->warnings,
            arena_format(arena,
                         "no code is tuned for `%s`: a kernel picks its code by instructions, "
                         "and `%s` comes first with the same ones; build each separately",
                         name, rival));
    return NULL;
}

// `portable` adds the levels from `least` on for which no CPU is named, wherever it stands in the
// list, and every extension.
static const char *add_cpus(Arena *arena, Cpus *cpus, const Family *family, const Cpu *least,
                            const char *host_cpu, const char *names, Targets *targets) {
    bool is_portable = false;
    do {
        const char *name = arena_string(arena, names, strcspn(names, ",")), *problem = NULL;
        if (!strcmp(name, "portable"))
            is_portable = true;
        else
            problem = add_cpu_named(arena, cpus, family, host_cpu, name, targets);
        if (problem) return problem;
        names += strlen(name);
    } while (*names++);
    if (is_portable) add_cpu(arena, cpus, *least);
    for (int i = 0; is_portable && i < family->level_count; i++)
        if (!(least->needs & ~family->cpus[i].needs)) add_cpu(arena, cpus, family->cpus[i]);
    LIST_EACH (cpu, *cpus)
        if (is_portable) cpu->optional = ~0u;
    return NULL;
}

static void describe_x86(Target *target) {
    bool v3 = target->needs & KDSL_RT_CPU_V3, v4 = target->needs & KDSL_RT_CPU_V4;
    target->vector_bits = v4 ? 512 : v3 ? 256 : 128;
    target->vector_registers = v4 ? 32 : 16;
    target->masked_bytes = v4 ? 1 : v3 ? 4 : 0;
    target->has_fma = target->has_f16 = v3;
    target->has_scale = target->has_compress = v4;
    target->has_rounding = target->needs & KDSL_RT_CPU_V2;
    target->matrix = (MatrixShape){.panel = 32, .words = 1, .steps = 16, .keeps_rows = true};
}

static void describe_aarch64(Target *target) {
    target->vector_bits = 128;
    target->vector_registers = 32;
    target->has_fma = target->has_f16 = target->has_rounding = true;
    target->matrix = (MatrixShape){.panel = 8, .words = 2, .steps = 1};
}

// The engine allots the registers, and may have only x86's 16.
static void describe_wasm(Target *target) {
    target->address_bits = 32;
    target->vector_bits = 128;
    target->vector_registers = 16;
    target->has_rounding = true;
}

static void tune(Target *target, const Cpu *cpu) {
    int column = target->architecture == ARCHITECTURE_AARCH64
                     ? 3
                     : ((target->needs & V3) == V3) + ((target->needs & V4) == V4);
#define EACH(...) (int[]){__VA_ARGS__}[column]
#define TUNE(name, value) target->tuning.name = value;
#include "machine/tuning.def"
#undef TUNE
#undef EACH
}

static void shrink(Target *target) {
    target->l2_bytes = 2 << 10;
#define SHRINK(name, most)                                                                         \
    target->tuning.name = target->tuning.name < (most) ? target->tuning.name : (most);
#include "machine/miniature.def"
#undef SHRINK
}

static void set_instructions(Arena *arena, const Family *family, Target *target, unsigned needs) {
    Text features = {.arena = arena};
    text_print(&features, "%s", family->baseline);
    for (const Feature *feature = family->features; feature->bit; feature++)
        if (needs & feature->bit) text_print(&features, "%s", feature->llvm);
    target->needs = needs, target->features = text_string(&features);
    target->has_byte_dot = machine_dot_name(target, OP_DOT_BYTES);
    target->has_signed_dot = machine_dot_name(target, OP_DOT_SIGNED);
    target->has_pair_dot = machine_dot_name(target, OP_DOT_PAIRS);
    target->has_half_dot = machine_dot_name(target, OP_DOT_HALVES);
}

static Target target_of(Arena *arena, const Family *family, const Platform *platform,
                        const Cpu *cpu, int vector_bits) {
    Target target = {.architecture = family->architecture,
                     .system = platform->system,
                     .triple = platform->triple,
                     .cpu = cpu->name,
                     .model = cpu->name,
                     .needs = cpu->needs,
                     .address_bits = 47,
                     .l1_bytes = cpu->l1_kib * 1024,
                     .l2_bytes = cpu->l2_kib * 1024};
    if (family->architecture == ARCHITECTURE_X86_64)
        describe_x86(&target);
    else if (family->architecture == ARCHITECTURE_AARCH64)
        describe_aarch64(&target);
    else
        describe_wasm(&target);
    target.dot_bits = target.vector_bits;
    set_instructions(arena, family, &target, cpu->needs);
    // A vector wider than the hardware's takes several registers.
    if (vector_bits && vector_bits > target.vector_bits)
        target.vector_registers /= vector_bits / target.vector_bits;
    if (vector_bits) target.vector_bits = vector_bits;
    target.has_lookup = target.has_scale && target.vector_bits == 512;
    tune(&target, cpu);
    return target;
}

// Gives `target` its chain of extensions, up to one for which a CPU would pick an earlier target.
static void extend(Arena *arena, const Family *family, const Target *first, Target *target,
                   unsigned optional) {
    Target *last = target;
    for (const Feature *feature = family->features; feature->bit; feature++) {
        unsigned needs = last->needs | feature->bit;
        if (!feature->suffix || !(feature->bit & optional & ~last->needs) ||
            feature->with & ~needs || feature->without & needs)
            continue;
        for (const Target *earlier = first; earlier < target; earlier++)
            if (!(earlier->needs & ~needs)) return;
        Target *next = arena_copy(arena, last, sizeof *last);
        next->cpu = arena_format(arena, "%s%s", target->cpu, feature->suffix);
        set_instructions(arena, family, next, needs);
        last->extension = next, last = next;
        target->tuning.keep_bf16 |= feature->bit == family->bf16;
    }
}

// PTX for sm_80, which the driver compiles for that GPU or any later one.
static Target *gpu_target(Arena *arena, const Tuning *tuning) {
    Target *target = MAKE(arena, Target, ARCHITECTURE_NVPTX, SYSTEM_LINUX, "nvptx64-nvidia-cuda",
                          "sm_80", "+ptx80", .model = "sm_80", .address_bits = 47,
                          .vector_bits = 128, .vector_registers = 64, .tuning = *tuning);
    target->has_fma = target->has_f16 = target->has_rounding = true;
    target->has_bf16 = true;
    // Its estimates are within 2 last places, which leaves room under most functions' bounds. A
    // CPU's are too coarse to save steps.
    target->has_estimate = true;
#define RETUNE(name, value) target->tuning.name = value;
#include "machine/gpu.def"
#undef RETUNE
    return target;
}

const char *machine_resolve(Arena *arena, const TargetRequest *request, const char *host,
                            const char *host_cpu, Targets *targets) {
    int bits = request->vector_bits;
    if (bits != 0 && bits != 128 && bits != 256 && bits != 512)
        return arena_format(arena,
                            "vectors of %d bits are not supported; the choices are 128, 256 "
                            "and 512",
                            bits);

    const char *triple = request->triple ? request->triple : host;
    const Platform *platform = platform_of(triple);
    if (!platform) return unknown_platform(arena, triple);
    const Family *family = family_of(triple);
    if (request->amx && platform->system != SYSTEM_LINUX)
        return arena_format(arena, "`--amx` is only for Linux, not for %s", platform->name);
    bool foreign = platform != platform_of(host);

    Cpus cpus = {0};
    const char *names = request->cpus ? request->cpus : foreign ? "portable" : "native";
    *targets = (Targets){.foreign = foreign};
    if (family != family_of(host)) host_cpu = NULL;
    const Cpu *least = platform->least ? cpu_named(family, platform->least) : family->cpus;
    const char *problem = add_cpus(arena, &cpus, family, least, host_cpu, names, targets);
    if (problem) return problem;

    unsigned unwanted =
        (request->fast_bf16 ? 0 : family->bf16) | (request->amx ? 0 : KDSL_RT_CPU_AMX);
    Target *items = NEW_ARRAY(arena, Target, cpus.count);
    for (int i = 0; i < cpus.count; i++) {
        items[i] = target_of(arena, family, platform, &cpus.items[i], bits);
        if (request->miniature) shrink(&items[i]);
        extend(arena, family, items, &items[i], cpus.items[i].optional & ~unwanted);
    }
    targets->items = items;
    targets->count = cpus.count;
    Target *host_of_gpu = NEW(arena, Target);
    *host_of_gpu = target_of(arena, family, platform, family->cpus, 0);
    Target *gpu = gpu_target(arena, &host_of_gpu->tuning);
    if (request->miniature) shrink(gpu);
    host_of_gpu->gpu = gpu;
    targets->cuda = host_of_gpu;
    return NULL;
}
