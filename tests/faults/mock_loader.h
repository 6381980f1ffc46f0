/* Decides which shared libraries the runtime finds. It needs mock_driver_require(). */
#ifndef DP_TESTS_FAULTS_MOCK_LOADER_H
#define DP_TESTS_FAULTS_MOCK_LOADER_H

/* The function of that name, whatever its type. */
typedef void MockFunction(void);
typedef MockFunction *MockLibrary(const char *symbol);

/* From the first call on, only the files that were added can be opened. NULL takes one away. */
void mock_loader_set(const char *file, MockLibrary *library);

#endif
