// The syntax tree: what was written, with no names resolved. It is never changed once parsed.
#pragma once

#include "ir/ir.h"

typedef struct Name {
    const char *text; // Not interned; NULL where a name is optional and absent.
    Span span;
} Name;

typedef struct Expr Expr;
typedef struct Stmt Stmt;
typedef LIST(Name) NameList;
typedef LIST(Expr *) ExprList;
typedef LIST(Stmt *) StmtList;

typedef struct Argument {
    Name keyword; // Positional arguments have none, and come first. No keyword is repeated.
    Expr *value;
} Argument;

typedef LIST(Argument) ArgumentList;

typedef enum ExprKind {
    EXPR_NUMBER,    // constant, which may be `True` or `False`
    EXPR_STRING,    // string
    EXPR_NONE,      // `None`
    EXPR_ELLIPSIS,  // `...`
    EXPR_NAME,      // name
    EXPR_TUPLE,     // (items)
    EXPR_LIST,      // [items]
    EXPR_UNARY,     // op left: OP_NEG, OP_NOT for `~`, or OP_NONE for `+`
    EXPR_BINARY,    // left op right: OP_DOT is `@`, and OP_AND and OP_OR are `&` and `|`
    EXPR_NOT,       // not left
    EXPR_AND,       // left and right
    EXPR_OR,        // left or right
    EXPR_IF,        // left if condition else right
    EXPR_CALL,      // name(arguments); `x.f(a)` is stored as `f(x, a)`, with `is_method` set
    EXPR_ATTRIBUTE, // left.name
    EXPR_INDEX,     // left[items], with at least one item
    EXPR_SLICE,     // left:right:step, each NULL if left out; only as an item of EXPR_INDEX
    EXPR_SPREAD,    // *left, as an item or an argument
} ExprKind;

// A source may have one of these for each of its bytes, so they are small: a kind has only the
// members that are listed for it above, and places are offsets that the functions below read.
struct Expr {
    ExprKind kind : 7;
    Op op : 8;
    unsigned depth : 14; // The longest chain of operators below, which the parser limits.
    bool reversed : 1;   // `a > b` and `a >= b` are `b < a` and `b <= a`, with this set.
    bool is_method : 1;
    bool is_chained : 1; // `a < b < c` is `(a < b) < c` with this set.
    uint32_t start, end, outer_start, outer_end;
    uint32_t word_start; // Of its name or its operator.
    const Source *source;
    union {
        Constant constant;
        const char *string; // UTF-8 with its escapes decoded. It holds no NUL.
        struct {
            const char *name;
            Expr *left;
            union {
                struct {
                    Expr *right;
                    union {
                        Expr *step, *condition;
                    };
                };
                ExprList items;
                ArgumentList arguments;
            };
        };
    };
};

// All of it, with any parentheses around its operands but not those around itself.
Span expr_span(const Expr *expr);
Span expr_outer(const Expr *expr); // With those too.
Name expr_name(const Expr *expr);  // Of a kind that has a `name`.
// What it is made of, in the order written. A part that a slice leaves out is NULL.
int expr_part_count(const Expr *expr);
const Expr *expr_part(const Expr *expr, int index);
bool expr_is_range(const Expr *expr); // `range(...)`, which is no call if a `for` runs over it.
bool expr_is_zip(const Expr *expr);   // `zip(...)` or `enumerate(...)`.

typedef enum StmtKind {
    STMT_LET,   // let target = value; the target is an EXPR_NAME, or an EXPR_TUPLE of such targets
    STMT_VAR,   // var target = value; the target is an EXPR_NAME
    STMT_STORE, // target = value, or target op= value; the target is any expression
    STMT_CALL,  // value, an EXPR_CALL; `print(...)` is one
    STMT_FOR,   // for target in value { body }; the target is as in STMT_LET
    STMT_WHILE, // while value { body }
    STMT_IF,    // if value { body } else { otherwise }; `else if` is a lone STMT_IF in `otherwise`
    STMT_BREAK, // The checker sees to it that this
    STMT_CONTINUE, // and this are inside a loop.
    STMT_ASSERT,   // assert value, message; the message is any expression, or NULL
    STMT_RETURN,   // return value, which may be NULL, and in a kernel always is
} StmtKind;

struct Stmt {
    StmtKind kind;
    Span span; // Up to the `{`, where there is a body.
    Op op;     // OP_NONE for a plain `=`.
    bool is_parallel;
    Expr *target, *value, *message;
    StmtList body, otherwise;
    Span end; // The `}` that closes `body`.
};

typedef enum Passing { PASSING_IN, PASSING_OUT, PASSING_INOUT } Passing;

// A kernel's has a `dtype`; a helper's has only a name and perhaps a `fallback`.
typedef struct Formal {
    Name name;
    Span span;
    Passing passing;
    Expr *dtype;    // An EXPR_NAME.
    bool is_tensor; // It has brackets, even empty ones.
    bool is_strided;
    bool is_batched; // Its first extent is `...`, which no other is.
    ExprList extents;
    Expr *fallback; // The default value.
} Formal;

typedef LIST(Formal) FormalList;

// `T: (f32, f64)`, in a kernel's brackets.
typedef struct TypeVariable {
    Name name;
    Expr *choices;
} TypeVariable;

typedef enum DeclKind { DECL_CONST, DECL_FN, DECL_KERNEL, DECL_IMPORT } DeclKind;

typedef struct Decl {
    DeclKind kind;
    Name name; // For an import, the path.
    // A syntax error in it has been reported, and only `kind` and `name` may be read. Its uses
    // should give no further message.
    bool is_broken;
    Expr *value; // A const's.
    bool lists_sizes;
    NameList sizes; // kernel name[sizes]
    LIST(TypeVariable) type_variables;
    FormalList formals;
    // A helper's `*` stands before the formal numbered `star`. With `has_rest` that one is its
    // name.
    bool has_star, has_rest;
    int star;
    ExprList requirements;
    StmtList body;
    Span end;            // The `}` that closes `body`.
    const char *comment; // The comment lines right above, without `# `, joined by "\n"; or NULL.
} Decl;

typedef struct Ast {
    const Source *source;
    LIST(Decl *) decls;
    // A syntax error hid a declaration's name, so an unknown name may be no further mistake.
    bool is_partial;
} Ast;
