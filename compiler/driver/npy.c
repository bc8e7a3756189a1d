// A .npy file is a magic string, a version, the length of a header, that header, which is a Python
// dictionary with the keys `descr`, `fortran_order` and `shape`, and then the elements.
#include "driver/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <kdsl/abi.h>
#include <stdlib.h>
#include <string.h>

#include "ir/ir.h"

enum { MAGIC_BYTES = 6, ALIGNMENT = 64 };
static const char magic[] = "\x93NUMPY";

// By kdsl_dtype, without the byte order: the code that is written, and what else NumPy 1 and 2 call
// the dtype on 64-bit Linux, with a space on both sides of each.
static const struct {
    const char *code, *others;
} spellings[] = {
    {"b1", " ? bool bool_ bool8 "},
    {"i1", " b int8 byte "},
    {"i2", " h int16 short "},
    {"i4", " i int32 intc "},
    {"i8", " l q n p int64 int int_ int0 intp long longlong "},
    {"u1", " B uint8 ubyte "},
    {"u2", " H uint16 ushort "},
    {"u4", " I uint32 uintc "},
    {"u8", " L Q N P uint64 uint uint0 uintp ulong ulonglong "},
    {"f2", " e float16 half "},
    {"V2", " bfloat16 "},
    {"f4", " f float32 single "},
    {"f8", " d float64 float float_ double "},
    {"c8", " F complex64 csingle singlecomplex "},
    {"c16", " D complex128 complex complex_ cdouble cfloat "},
    {"V1", " float8_e4m3fn "},
    {"f1", " float8_e5m2 "},
};

size_t tensor_count(const kdsl_tensor *tensor) {
    size_t count = 1;
    // A count that overflows saturates, so that a later extent of 0 still makes it 0.
    for (int axis = 0; axis < tensor->rank; axis++)
        if (__builtin_mul_overflow(count, tensor->shape[axis], &count)) count = SIZE_MAX;
    return count;
}

size_t tensor_bytes(const kdsl_tensor *tensor) {
    size_t bytes;
    bool overflows =
        __builtin_mul_overflow(tensor_count(tensor), kdsl_dtype_size(tensor->dtype), &bytes);
    return overflows || bytes > SIZE_MAX / 2 ? SIZE_MAX / 2 : bytes;
}

void tensor_allocate(Arena *arena, kdsl_tensor *tensor) {
    char *data = arena_allocate(arena, tensor_bytes(tensor) + ALIGNMENT);
    tensor->data = data + (-(uintptr_t)data % ALIGNMENT);
}

// The header.

typedef struct Header {
    Arena *arena;
    const char *at; // What is left of the text, which ends in a NUL.
    kdsl_tensor *tensor;
    bool big_endian, fortran_order;
} Header;

static const char *const malformed = "its header is malformed";

static bool accept(Header *header, const char *word) {
    while (isspace((unsigned char)*header->at)) header->at++;
    if (strncmp(header->at, word, strlen(word)) != 0) return false;
    header->at += strlen(word);
    return true;
}

// "" if no string comes next.
static const char *read_string(Header *header) {
    if (!accept(header, "u")) accept(header, "r"); // Python's prefixes.
    if (!accept(header, "'") && !accept(header, "\"")) return "";
    const char *start = header->at;
    const char *end = strchr(start, start[-1]);
    if (!end) return "";
    header->at = end + 1;
    return arena_string(header->arena, start, (size_t)(end - start));
}

// Whether `name` is a dtype's, or its letter and its size written in any way, as in `f04`.
static bool spells_dtype(Arena *arena, const char *name, int dtype) {
    if (!*name) return false;
    const char *code = spellings[dtype].code;
    char *end;
    long size = strtol(name + 1, &end, 10);
    if (*name == *code && !*end && size == strtol(code + 1, NULL, 10)) return true;
    return !strchr(name, ' ') && strstr(spellings[dtype].others, arena_format(arena, " %s ", name));
}

static const char *read_dtype(Header *header) {
    if (accept(header, "[")) return "it holds records; save each field as an array of its own";
    bool is_shaped = accept(header, "("); // As in `('<f4', ())`.
    const char *description = read_string(header);
    if (!*description) return malformed;
    if (is_shaped &&
        !(accept(header, ",") && accept(header, "(") && accept(header, ")") && accept(header, ")")))
        return "each of its elements is an array; save one array with more axes";
    header->big_endian = *description == '>';
    const char *name = description + (strchr("<>|=", *description) != NULL);
    for (int dtype = 0; dtype < COUNT_OF(spellings); dtype++) {
        header->tensor->dtype = (kdsl_dtype)dtype;
        if (spells_dtype(header->arena, name, dtype)) return NULL;
    }
    if (*name == 'O' || strncmp(name, "object", strlen("object")) == 0)
        return "it holds Python objects, not numbers";
    return arena_format(header->arena, "kdsl has no dtype like its `%.20s`", description);
}

static const char *read_order(Header *header) {
    header->fortran_order = accept(header, "True");
    return header->fortran_order || accept(header, "False") ? NULL : malformed;
}

static const char *read_shape(Header *header) {
    kdsl_tensor *tensor = header->tensor;
    if (!accept(header, "(")) return malformed;
    for (tensor->rank = 0; !accept(header, ")");) {
        if (tensor->rank > 0 && !accept(header, ",")) return malformed;
        if (accept(header, ")")) break;
        if (!isdigit((unsigned char)*header->at)) return malformed;
        if (tensor->rank == KDSL_MAX_RANK) return "its rank is over the limit of 8";
        int64_t extent = 0;
        for (; isdigit((unsigned char)*header->at); header->at++) {
            if (extent >= INT64_MAX / 10) return "its shape is impossibly large";
            extent = (extent * 10) + (*header->at - '0');
        }
        accept(header, "L"); // As Python 2 wrote it.
        tensor->shape[tensor->rank++] = extent;
    }
    return NULL;
}

static const char *read_dictionary(Header *header) {
    static const struct {
        const char *name;
        const char *(*read)(Header *header);
    } keys[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}};
    if (!accept(header, "{")) return malformed;
    bool seen[COUNT_OF(keys)] = {0};
    for (int count = 0; count < COUNT_OF(keys); count++) {
        if (count > 0 && !accept(header, ",")) return malformed;
        const char *name = read_string(header);
        int key = 0;
        while (key < COUNT_OF(keys) && strcmp(name, keys[key].name) != 0) key++;
        if (key == COUNT_OF(keys) || seen[key] || !accept(header, ":")) return malformed;
        seen[key] = true;
        const char *problem = keys[key].read(header);
        if (problem) return problem;
    }
    accept(header, ",");
    return accept(header, "}") ? NULL : malformed;
}

// The elements.

// In Fortran order it is the first index that changes fastest.
static const int64_t *fortran_strides(Arena *arena, const kdsl_tensor *tensor) {
    int64_t *strides = NEW_ARRAY(arena, int64_t, tensor->rank), stride = 1;
    for (int axis = 0; axis < tensor->rank; stride *= tensor->shape[axis++]) strides[axis] = stride;
    return strides;
}

void tensor_make_dense(Arena *arena, kdsl_tensor *tensor) {
    if (!tensor->strides) return;
    int64_t bytes = (int64_t)kdsl_dtype_size(tensor->dtype), strides[KDSL_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) strides[axis] = tensor->strides[axis] * bytes;
    void *data = tensor->data;
    tensor_allocate(arena, tensor);
    kdsl_rt_copy(tensor->data, data, tensor->shape, strides, tensor->rank, bytes, false);
    tensor->strides = NULL;
}

static void swap_bytes(kdsl_tensor *tensor) {
    int size = dtype_bytes(dtype_component((DType)tensor->dtype));
    char *end = (char *)tensor->data + tensor_bytes(tensor);
    for (char *number = tensor->data; number < end; number += size) {
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            char byte = number[low];
            number[low] = number[high];
            number[high] = byte;
        }
    }
}

const char *npy_read(Arena *arena, const char *bytes, size_t length, kdsl_tensor *tensor) {
    if (length == 0) return "it is empty";
    if (length >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        return "it is a zip archive, as .npz and .pt files are; save one array with `numpy.save`";
    if (length < MAGIC_BYTES + 2 || memcmp(bytes, magic, MAGIC_BYTES) != 0)
        return "it is not a .npy file; write one with `numpy.save`";
    int version = (unsigned char)bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return arena_format(arena, "its format has version %d, and kdsl reads 1 to 3", version);

    size_t start = MAGIC_BYTES + 2 + (version == 1 ? 2 : 4);
    size_t header_length = 0;
    for (size_t at = start - 1; start <= length && at >= MAGIC_BYTES + 2; at--)
        header_length = header_length << 8 | (unsigned char)bytes[at];
    if (start + header_length > length) return "it is cut short, in its header";
    *tensor = (kdsl_tensor){0};
    Header header = {arena, arena_string(arena, bytes + start, header_length), tensor};
    const char *problem = read_dictionary(&header);
    if (problem) return problem;

    start += header_length;
    if (tensor_bytes(tensor) > length - start)
        return arena_format(arena,
                            "it is cut short: its shape needs %zu bytes of data, and it has %zu",
                            tensor_bytes(tensor), length - start);
    tensor_allocate(arena, tensor);
    memcpy(tensor->data, bytes + start, tensor_bytes(tensor));
    if (header.fortran_order && tensor_bytes(tensor))
        tensor->strides = fortran_strides(arena, tensor);
    if (header.big_endian) swap_bytes(tensor);
    // NumPy takes any byte but 0 for True.
    unsigned char *flags = tensor->data;
    for (size_t i = tensor->dtype == KDSL_BOOL ? tensor_count(tensor) : 0; i > 0; i--)
        flags[i - 1] = flags[i - 1] != 0;
    return NULL;
}

kdsl_dtype npy_saved_as(kdsl_dtype dtype) {
    if (dtype == KDSL_F8E4M3 || dtype == KDSL_F8E5M2) return KDSL_U8;
    return dtype == KDSL_BF16 ? KDSL_U16 : dtype;
}

Text npy_header(Arena *arena, const kdsl_tensor *tensor) {
    Text text = {.arena = arena};
    text_append(&text, magic, MAGIC_BYTES);
    text_append(&text, "\1\0\0\0", 4); // The version, and room for the length.
    size_t start = text.length;
    text_print(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               kdsl_dtype_size(tensor->dtype) == 1 ? '|' : '<',
               spellings[npy_saved_as(tensor->dtype)].code);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_print(&text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    text_print(&text, "%s), }", tensor->rank == 1 ? "," : "");
    text_print(&text, "%*s\n", (int)(ALIGNMENT - 1 - (text.length % ALIGNMENT)), "");
    text.bytes[start - 2] = (char)((text.length - start) & 0xFF);
    text.bytes[start - 1] = (char)((text.length - start) >> 8);
    return text;
}
