// How the prover looks up facts. Other modules use `prover.h`.
#pragma once

#include "symbolic/prover.h"

typedef enum Relation { RELATION_NONNEGATIVE, RELATION_ZERO, RELATION_NONZERO } Relation;

typedef struct Fact {
    Sym sym;
    Relation relation;
} Fact;

// Facts and Syms never change, so what is worked out from them is kept. This is the place for the
// answer to a question about them, as `map_slot` gives it. Adding a fact is its Relation's
// question.
enum {
    QUESTION_BOUNDS = RELATION_NONZERO + 1,
    QUESTION_HIGH,
    QUESTION_WITHIN,
    QUESTION_IMPOSSIBLE,
    QUESTION_SYMS = 8
};
void **facts_answer(const Facts *facts, int question, int count, const Sym *syms);

// The bounds on `a` that follow from the facts about single atoms.
Interval facts_range(const Facts *facts, Sym a);

// A fact is `own` to the newest atom in it. Such facts usually say what the atom is (a loop's
// bounds, an index's check), while an old atom such as a size turns up in many that do not matter.
typedef enum Bearing { BEARING_OWN, BEARING_OTHER } Bearing;

enum { FACTS_PER_ATOM = 24 };

// Finds the latest few and the earliest few other facts that mention `atom`, and returns how many.
int facts_about(const Facts *facts, const Atom *atom, Bearing bearing,
                const Fact *found[FACTS_PER_ATOM]);
