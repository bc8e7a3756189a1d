// The grammar of kdsl. Each action is one call to a builder in compiler/syntax/make.c. The tokens
// come from compiler/syntax/parse.c, which also handles errors: it asks before each token whether
// the grammar accepts it, and puts SKIPPED in the place of text that it gave up on.

%name lemon_
%token_prefix TOKEN_
%token_type { const Token * }
%default_type { Expr * }
%extra_context { Parser *p }
// Room for the longest chain of operators that the language allows, none of them reduced yet.
%stack_size 20000

%include {
#include "syntax/parser.h"

#define YYNOERRORRECOVERY
#ifndef NDEBUG
#define NDEBUG // Tracing would need a global variable.
#endif
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
}

%token INVALID.

%token_class terminator NEWLINE|SEMICOLON.

// Python's precedence, loosest first.
%right IF ELSE.
%left OR.
%left AND.
%right NOT.
%left BAR.
%left CARET.
%left AMPERSAND.
%left SHIFT.
%left SIGN.
%left PRODUCT STAR.
%right TILDE.
%right POWER.

start ::= BEGIN_FILE declarations END.
start ::= BEGIN_EXPRESSION expr(E) END. { p->expression = E; }

// The last five are keywords only where a name cannot stand. Each has a rule to itself, because
// Lemon cannot merge a choice of tokens with another rule that starts with one of them.
%type name { const Token * }
name(N) ::= NAME(T).     { N = T; }
name(N) ::= OUT(T).      { N = T; }
name(N) ::= INOUT(T).    { N = T; }
name(N) ::= PARALLEL(T). { N = T; }
name(N) ::= REQUIRES(T). { N = T; }
name(N) ::= STRIDED(T).  { N = T; }

// Declarations. A head enters its declaration in the tree at once, so that the name is known even
// if the rest has an error.

declarations ::= .
declarations ::= declarations terminator.
declarations ::= declarations declaration terminator.

declaration ::= IMPORT(K) STRING(S).       { make_declaration(p, DECL_IMPORT, K, S); }
declaration ::= const_head EQUALS expr(E). { p->declaration->value = E; }
declaration ::= fn_head LEFT_PAREN fn_formals RIGHT_PAREN block(B). { make_body(p, B); }
declaration ::= kernel_head sizes LEFT_PAREN kernel_formals RIGHT_PAREN requirements block(B).
                                           { make_body(p, B); }
declaration ::= SKIPPED.
declaration ::= SKIPPED block.

const_head  ::= CONST(K) name(N).  { make_declaration(p, DECL_CONST, K, N); }
fn_head     ::= FN(K) name(N).     { make_declaration(p, DECL_FN, K, N); }
kernel_head ::= KERNEL(K) name(N). { make_declaration(p, DECL_KERNEL, K, N); }

fn_formals ::= .
fn_formals ::= fn_formal_list comma.
fn_formal_list ::= fn_formal.
fn_formal_list ::= fn_formal_list COMMA fn_formal.
fn_formal ::= name(N).                { make_fn_formal(p, N, NULL); }
fn_formal ::= name(N) EQUALS expr(E). { make_fn_formal(p, N, E); }
fn_formal ::= STAR(S).                { make_star_formal(p, S, NULL); }
fn_formal ::= STAR(S) name(N).        { make_star_formal(p, S, N); }

sizes ::= .
sizes ::= LEFT_BRACKET RIGHT_BRACKET.                 { p->declaration->lists_sizes = true; }
sizes ::= LEFT_BRACKET size_list comma RIGHT_BRACKET.
size_list ::= size.
size_list ::= size_list COMMA size.
size ::= name(N).               { make_size(p, N); }
size ::= name(N) COLON expr(E). { make_type_variable(p, N, E); }

kernel_formals ::= .
kernel_formals ::= kernel_formal_list comma.
kernel_formal_list ::= kernel_formal.
kernel_formal_list ::= kernel_formal_list COMMA kernel_formal.
kernel_formal ::= typed_formal.
kernel_formal ::= typed_formal EQUALS expr(E). { make_default(p, E); }
typed_formal ::= name(N) COLON type(T).                     { make_kernel_formal(p, NULL, NULL, N, T); }
typed_formal ::= OUT(D) name(N) COLON type(T).              { make_kernel_formal(p, D, NULL, N, T); }
typed_formal ::= INOUT(D) name(N) COLON type(T).            { make_kernel_formal(p, D, NULL, N, T); }
typed_formal ::= STRIDED(S) name(N) COLON type(T).          { make_kernel_formal(p, NULL, S, N, T); }
typed_formal ::= OUT(D) STRIDED(S) name(N) COLON type(T).   { make_kernel_formal(p, D, S, N, T); }
typed_formal ::= INOUT(D) STRIDED(S) name(N) COLON type(T). { make_kernel_formal(p, D, S, N, T); }

type(T) ::= variable(D). { T = D; }
type(T) ::= variable(D) LEFT_BRACKET items(L) RIGHT_BRACKET(R). { T = make_index(p, D, L, R); }

requirements ::= .
requirements ::= REQUIRES item_list(L) comma. { p->declaration->requirements = L; }

comma ::= .
comma ::= COMMA.

// Statements.

%type block { Body }
%type statements { StmtList }
%type statement { Stmt * }
%type conditional { Stmt * }
%type otherwise { StmtList }

block(B) ::= LEFT_BRACE statements(L) RIGHT_BRACE(R). { B = (Body){L, R}; }
block(B) ::= LEFT_BRACE statements(L) statement(S) RIGHT_BRACE(R).
                                                      { B = (Body){make_statements(p, L, S), R}; }

statements(M) ::= .                                      { M = (StmtList){0}; }
statements    ::= statements terminator.
statements(M) ::= statements(L) statement(S) terminator. { M = make_statements(p, L, S); }

statement(S) ::= LET(K) pattern(T) EQUALS expr(E).  { S = make_binding(p, STMT_LET, K, T, E); }
statement(S) ::= VAR(K) variable(T) EQUALS expr(E). { S = make_binding(p, STMT_VAR, K, T, E); }
statement(S) ::= expr(T) EQUALS|UPDATE(O) expr(E).  { S = make_store(p, T, O, E); }
statement(S) ::= expr(E).                           { S = make_effect(p, E); }
statement(S) ::= FOR(K) pattern(V) IN expr(E) block(B).              { S = make_for(p, K, V, E, B); }
statement(S) ::= PARALLEL(K) FOR pattern(V) IN expr(E) block(B).     { S = make_for(p, K, V, E, B); }
statement(S) ::= WHILE(K) expr(C) block(B).         { S = make_while(p, K, C, B); }
statement(S) ::= conditional(C).                    { S = C; }
statement(S) ::= BREAK(K).                          { S = make_statement(p, STMT_BREAK, K, NULL); }
statement(S) ::= CONTINUE(K).                       { S = make_statement(p, STMT_CONTINUE, K, NULL); }
statement(S) ::= RETURN(K).                         { S = make_statement(p, STMT_RETURN, K, NULL); }
statement(S) ::= RETURN(K) expr(E).                 { S = make_statement(p, STMT_RETURN, K, E); }
statement(S) ::= ASSERT(K) expr(C).                 { S = make_assert(p, K, C, NULL); }
statement(S) ::= ASSERT(K) expr(C) COMMA expr(M).   { S = make_assert(p, K, C, M); }
statement(S) ::= SKIPPED.                           { S = NULL; }
statement(S) ::= SKIPPED block otherwise.           { S = NULL; }

conditional(S) ::= IF(K) expr(C) block(B) otherwise(O). { S = make_if(p, K, C, B, O); }
otherwise(O) ::= .                    { O = (StmtList){0}; }
otherwise(O) ::= ELSE block(B).       { O = B.statements; }
otherwise(O) ::= ELSE conditional(S). { O = make_statements(p, (StmtList){0}, S); }

%type patterns { ExprList }

pattern(P) ::= variable(V).                                    { P = V; }
pattern(P) ::= LEFT_PAREN(A) pattern(Q) RIGHT_PAREN(Z).        { P = make_group(A, Q, Z); }
pattern(P) ::= LEFT_PAREN(A) patterns(L) RIGHT_PAREN(Z).       { P = make_sequence(p, A, L, Z); }
pattern(P) ::= LEFT_PAREN(A) patterns(L) pattern(Q) RIGHT_PAREN(Z).
                                          { P = make_sequence(p, A, make_items(p, L, Q), Z); }
patterns(M) ::= pattern(Q) COMMA.             { M = make_items(p, (ExprList){0}, Q); }
patterns(M) ::= patterns(L) pattern(Q) COMMA. { M = make_items(p, L, Q); }

// Expressions. Comparisons have a level to themselves, since `a < b < c` is not `(a < b) < c`.

expr(E) ::= expr(A) IF expr(C) ELSE expr(B).  { E = make_conditional(p, A, C, B); }
expr(E) ::= expr(A) OR(O) expr(B).            { E = make_binary(p, EXPR_OR, A, O, B); }
expr(E) ::= expr(A) AND(O) expr(B).           { E = make_binary(p, EXPR_AND, A, O, B); }
expr(E) ::= NOT(O) expr(A).                   { E = make_unary(p, EXPR_NOT, O, A); }
expr(E) ::= comparison(A).                    { E = A; }
expr(E) ::= term(A).                          { E = A; }

comparison(E) ::= term(A) COMPARE(O) term(B).       { E = make_binary(p, EXPR_BINARY, A, O, B); }
comparison(E) ::= comparison(A) COMPARE(O) term(B). { E = make_chain(p, A, O, B); }

term(E) ::= term(A) BAR(O) term(B).           { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= term(A) CARET(O) term(B).         { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= term(A) AMPERSAND(O) term(B).     { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= term(A) SHIFT(O) term(B).         { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= term(A) SIGN(O) term(B).          { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= term(A) PRODUCT|STAR(O) term(B).  { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= SIGN|TILDE(O) term(A). [TILDE]    { E = make_unary(p, EXPR_UNARY, O, A); }
term(E) ::= term(A) POWER(O) term(B).         { E = make_binary(p, EXPR_BINARY, A, O, B); }
term(E) ::= primary(A).                       { E = A; }

primary(E) ::= variable(V).                                       { E = V; }
primary(E) ::= INTEGER|FLOAT|STRING|TRUE|FALSE|NONE|ELLIPSIS(T).  { E = make_literal(p, T); }
primary(E) ::= LEFT_PAREN(A) expr(X) RIGHT_PAREN(Z).              { E = make_group(A, X, Z); }
primary(E) ::= LEFT_PAREN(A) tuple_items(L) RIGHT_PAREN(Z).       { E = make_sequence(p, A, L, Z); }
primary(E) ::= LEFT_BRACKET(A) items(L) RIGHT_BRACKET(Z).         { E = make_sequence(p, A, L, Z); }
primary(E) ::= primary(X) LEFT_BRACKET indices(L) comma RIGHT_BRACKET(Z).
                                                                  { E = make_index(p, X, L, Z); }
primary(E) ::= primary(X) DOT name(N).                            { E = make_attribute(p, X, N); }
primary(E) ::= name(N) LEFT_PAREN arguments(L) RIGHT_PAREN(Z).    { E = make_call(p, NULL, N, L, Z); }
primary(E) ::= primary(X) DOT name(N) LEFT_PAREN arguments(L) RIGHT_PAREN(Z).
                                                                  { E = make_call(p, X, N, L, Z); }
variable(E) ::= name(N). { E = make_variable(p, N); }

%type items { ExprList }
%type item_list { ExprList }
%type tuple_items { ExprList }
%type indices { ExprList }

items(M) ::= .                                { M = (ExprList){0}; }
items(M) ::= item_list(L) comma.              { M = L; }
item_list(M) ::= item(E).                     { M = make_items(p, (ExprList){0}, E); }
item_list(M) ::= item_list(L) COMMA item(E).  { M = make_items(p, L, E); }
item(E) ::= expr(A).                          { E = A; }
item(E) ::= STAR(O) term(A).                  { E = make_unary(p, EXPR_SPREAD, O, A); }

// A tuple of one needs its comma.
tuple_items(M) ::= .                           { M = (ExprList){0}; }
tuple_items(M) ::= item_list(L) COMMA.         { M = L; }
tuple_items(M) ::= item_list(L) COMMA item(E). { M = make_items(p, L, E); }

indices(M) ::= index(E).                  { M = make_items(p, (ExprList){0}, E); }
indices(M) ::= indices(L) COMMA index(E). { M = make_items(p, L, E); }
index(E) ::= expr(A).                                     { E = A; }
index(E) ::= bound(A) COLON(C) bound(B).                  { E = make_slice(p, A, C, B, C, NULL); }
index(E) ::= bound(A) COLON(C) bound(B) COLON(D) bound(S). { E = make_slice(p, A, C, B, D, S); }
bound(E) ::= .        { E = NULL; }
bound(E) ::= expr(A). { E = A; }

%type arguments { ArgumentList }
%type argument_list { ArgumentList }
%type argument { Argument }

arguments(M) ::= .                       { M = (ArgumentList){0}; }
arguments(M) ::= argument_list(L) comma. { M = L; }
argument_list(M) ::= argument(A).        { M = make_arguments(p, (ArgumentList){0}, A); }
argument_list(M) ::= argument_list(L) COMMA argument(A). { M = make_arguments(p, L, A); }
argument(A) ::= item(E).                 { A = (Argument){.value = E}; }
argument(A) ::= name(N) EQUALS expr(E).  { A = (Argument){make_name(p, N), E}; }

%code {
void grammar_start(Parser *p, int begin) {
    if (!p->engine) p->engine = NEW(p->arena, yyParser);
    lemon_Init(p->engine, p);
    lemon_(p->engine, begin, NULL);
}

void grammar_feed(Parser *p, const Token *token) {
    lemon_(p->engine, token->kind, token);
    if (token->kind == TOKEN_END) lemon_(p->engine, 0, token); // Lemon's own end of input.
}

// A default reduction hides which tokens a state expects, so this replays the reductions that the
// token would cause, keeping the states that they push beside the real stack.
bool grammar_accepts(const Parser *p, int kind) {
    const yyStackEntry *top = ((const yyParser *)p->engine)->yytos;
    YYACTIONTYPE pushed[YYNRULE];
    int count = 0;
    for (YYACTIONTYPE state = top->stateno;; pushed[count++] = state) {
        YYACTIONTYPE action = yy_find_shift_action((YYCODETYPE)kind, state);
        if (action < YY_MIN_REDUCE) return action <= YY_MAX_SHIFTREDUCE;
        int rule = action - YY_MIN_REDUCE;
        count += yyRuleInfoNRhs[rule]; // The length of the rule, negated.
        if (count < 0) {
            top += count;
            count = 0;
        }
        state = yy_find_reduce_action(count ? pushed[count - 1] : top->stateno, yyRuleInfoLhs[rule]);
    }
}

bool grammar_is_full(const Parser *p) {
    const yyParser *engine = p->engine;
    return engine->yytos - engine->yystack > YYSTACKDEPTH - 8;
}

void grammar_unwind(Parser *p) {
    static const Token invalid = {.kind = TOKEN_INVALID};
    yyParser *engine = p->engine;
    lemon_(engine, TOKEN_INVALID, &invalid); // Finishes the rules that were only waiting to be.
    while (yy_find_shift_action(TOKEN_SKIPPED, engine->yytos->stateno) > YY_MAX_SHIFTREDUCE)
        engine->yytos--;
}
}
