/* Passes for a Python of a version to come. */
#include <unistd.h>

const unsigned long Py_Version = 0x036300f0;

__attribute__((noinline)) int _PyEval_EvalFrameDefault(void) /* NOLINT: CPython's name */
{
    return access("/mark/one", F_OK) + access("/mark/two", F_OK);
}

int main(void)
{
    return _PyEval_EvalFrameDefault() != -2;
}
