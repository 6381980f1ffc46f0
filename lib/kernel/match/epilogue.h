/* Takes an element apart as activation(reduction + load + load). */
#ifndef DP_KERNEL_MATCH_EPILOGUE_H
#define DP_KERNEL_MATCH_EPILOGUE_H

#include "ir/formula/formula.h"
#include "support/library_call.h"

enum { MOST_ADDENDS = 2 };

typedef struct {
    FusedActivation activation;
    const Expr *reduction;
    const Expr *addends[MOST_ADDENDS];
    int addend_count;
} Epilogue;

/* Fails if `body` has another form. */
bool epilogue_of(const Formula *formula, const Expr *body, Epilogue *epilogue);

#endif
