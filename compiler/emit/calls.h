// Code that reports to the runtime: failed checks, the checks of a kernel's pointers, and `print`.
#pragma once

#include "emit/emitter.h"

// Fails unless `condition`. The message is as for the tensor IR's `check`.
void emit_check(Emitter *emitter, LoopInst *condition, ErrorClass error, Span span,
                const char *const *texts, int value_count, LoopInst *const *values);

// No tensor with elements may be null, and no output may overlap another argument.
void emit_pointer_checks(Emitter *emitter, const Function *kernel);

void emit_print(Emitter *emitter, const Inst *print);
