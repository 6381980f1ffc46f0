/* Fills a struct of function pointers from a library that was opened at run time. */
#ifndef DP_RUNTIME_LIBRARY_SYMBOLS_H
#define DP_RUNTIME_LIBRARY_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>

/* For tables whose rows begin with our name and the official one. */
#define DECLARE_CONSTANT(name, official, value) name = (value),
#define DECLARE_FUNCTION(name, official, result, ...) result (*(name))(__VA_ARGS__);

/* A list of them ends with one that has no name. */
typedef struct {
    const char *name;
    size_t offset; /* in the struct */
} Symbol;

/* NULL if the system's loader cannot open it. It is never closed: such libraries start threads of
 * their own, which would lose their code. */
void *library_open(const char *file);

/* The same for a file that the library `dependent` will open, and so also along its run path. */
void *library_open_for(void *dependent, const char *file);

/* Tries the files, up to a NULL, until one can be opened and `start` succeeds with it. */
typedef bool LibraryStarter(void *library, void *data);
bool library_start(const char *const *files, LibraryStarter *start, void *data);

/* Returns the name of the first symbol that is missing, or NULL. */
const char *library_find(void *library, const Symbol *symbols, void *functions);

#endif
