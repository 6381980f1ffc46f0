/* The state of one compilation. */
#ifndef DP_LOWER_LOWERING_H
#define DP_LOWER_LOWERING_H

#include "ir/module.h"
#include "lower/listing.h"
#include "lower/llvm/codegen.h"

typedef struct Lowered Lowered;

typedef struct {
    const DpModule *module;
    Settings settings;
    DpExecutable *executable;
    DpDiagnostics *diagnostics;
    ExprPool *pool;
    Codegen *codegen;
    Assembler *assembler;
    const GArray *computed;      /* the module's constants, each with its bytes */
    const uint32_t *first_equal; /* by constant */
    GHashTable *constants;       /* (constant, device) to 1 + its index in the executable */
    uint32_t *function_indices;  /* by FunctionId: its index in the executable, or NO_ID */
    GArray *queue;     /* by that index: the FunctionId, or NO_ID for an entry that packs tuples */
    GArray **captures; /* by FunctionId: the outer nodes that it reads */
    const Lowered **values; /* by node, in the function at hand */
    bool has_unknown_sizes;
    bool failed;
} Lowering;

/* The function's index in the executable. A function is lowered once this has been asked. */
uint32_t lowering_function(Lowering *lowering, FunctionId id);

/* Takes over `text`. */
uint32_t lowering_message(Lowering *lowering, char *text);

/* values.c: "take at model.relay:5", for g_free(). */
char *lowering_describe(const DpModule *module, NodeId id);

/* signature.c: fills in the executable's parameters and results, and queues its entry. */
bool lowering_declare_entry(Lowering *lowering);

/* Takes over `name`. */
DpTensorSpec lowering_tensor_spec(const Lowering *lowering, char *name, const Type *type,
                                  DeviceId device);

/* The entry for an @main with tuple parameters, which arrive as single tensors. */
void translate_packing_entry(Lowering *lowering, Listing *listing);

/* captures.c: by FunctionId, an array of nodes. */
GArray **module_find_captures(const DpModule *module);

/* translate.c: initialises `listing` and fills it. */
void translate_function(Lowering *lowering, FunctionId id, Listing *listing);

/* schedule.c: fuses the stages, and replaces each STEP_STAGE by what computes it. */
void lowering_schedule(Lowering *lowering, Listing *listing);

#endif
