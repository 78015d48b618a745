// Has the symbols by which an interpreter is recognised, and the version of one that does not exist yet.
const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy";

void builtin(void) {}

void _PyEval_EvalFrameDefault(void) { builtin(); }

int main(void) { _PyEval_EvalFrameDefault(); }
