// Decides, from consumers to producers, which values of a kernel are computed inside the stages
// that use them and which get a stage and storage of their own.
#pragma once

#include "machine/machine.h"
#include "stage/stage.h"

// What is known about one instruction.
typedef struct Placement {
    int position, end; // In program order: its own, and that of the last instruction it encloses.
    bool inlined;      // Otherwise it is a root: a statement, a scalar, or a stage of its own.
    const Inst *last_check; // If it leads to nothing but checks of bounds, the last of them.
    int last_use;           // The position of the last root that reads it.
} Placement;

typedef struct Placements {
    Placement *of; // By instruction id.
    Map storages;  // To the `StorageUse` of each.
} Placements;

Placements place_values(Graph *graph, const Function *kernel, const Tuning *tuning, bool optimize);

// The position of the last root that reads or writes a storage.
int storage_last_use(const Placements *placements, const Storage *storage);

// The axes along which a broadcast repeats its elements.
unsigned repeated_axes(const Inst *value);
// The shape in which a value is stored, which has those elements once.
Shape kept_shape(const Inst *value);

// The axes of a root's stage, and the point that the root is evaluated at. For a reduction that is
// a point of its operands, and for a scatter one of its value. Extents of 1 get no axis.
Stage root_axes(Graph *graph, const Inst *root, Point *point);

// `point` as seen through an index map.
Point point_through(const IndexMap *map, const Point *point);

// The element of operand `number` that `inst` needs for `point`. `gathered` stands for the values
// of the indices of a gather, or the one that an `extend` reads at; it is needed for operand 0
// only. For a scatter, operand -1 is the view.
Point operand_point(Graph *graph, const Inst *inst, int number, const Point *point,
                    const Sym *gathered);
