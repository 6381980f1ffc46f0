/* An executable's PTX is one valid module, made of parts that refer to nothing in each other. A
 * comment opens each, so that a loader can leave out those that it does not need.
 *
 * PTX has one target, so better code for newer cards cannot be in that module. A part may end with
 * variants instead: whole modules with the same kernels, each inside a comment, the best last.
 *
 * Likewise the lines by which a kernel overlaps the one before it are latent: they are comments,
 * until a loader enables them for a card that can. */
#ifndef DP_RUNTIME_FORMAT_PTX_H
#define DP_RUNTIME_FORMAT_PTX_H

#include <glib.h>
#include <stdbool.h>

#define PTX_LATENT "// devplan: sm_90: "

/* Appends a module as LLVM writes it. All the modules must be for the same target. */
void ptx_append_part(GString *whole, const char *module);

/* Makes `module` a variant of the last part. */
void ptx_append_variant(GString *whole, const char *module);

/* Each part as a module of its own, for g_strfreev(). Text without parts is one. */
char **ptx_split(const char *whole);

/* What a module's header asks for. Each is 10 * major + minor, or 0 if it does not say. */
typedef struct {
    unsigned version;    /* of the language */
    unsigned capability; /* of the card */
    bool is_exact;       /* newer cards will not do, as for sm_90a */
} PtxTarget;

PtxTarget ptx_target(const char *module);

/* Of a module from ptx_split(): the best of its variants that asks for no more than `card` and its
 * driver have, or else itself. */
GString *ptx_for_card(const char *part, PtxTarget card);

/* Enables the latent lines of a module, if it has any and the card has them too. Only then may its
 * kernels be launched before the one ahead of them is done. */
bool ptx_enable_overlap(GString *module, PtxTarget card);

#endif
