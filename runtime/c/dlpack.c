/* Lends a tensor through DLPack, and takes it back. This cannot be Python: a consumer lets go on any
 * thread, while an exception is on its way, and even after the interpreter has ended. */
#include <stdint.h>

/* From Python's stable ABI. */
typedef struct PyObject PyObject;
int Py_IsInitialized(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
PyObject *PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *));
int PyCapsule_IsValid(PyObject *capsule, const char *name);
void *PyCapsule_GetPointer(PyObject *capsule, const char *name);

/* DLManagedTensor. */
typedef struct ManagedTensor {
    int64_t tensor[6];
    PyObject *manager; /* keeps this and its memory alive */
    void (*deleter)(struct ManagedTensor *);
} ManagedTensor;

/* A consumer renames the capsule, and then calls the deleter itself. */
static const char UNCONSUMED[] = "dltensor";

/* Once the interpreter is ending, the memory is left to go with the process. */
static void take_back(ManagedTensor *tensor) {
    if (!Py_IsInitialized()) return;
    int state = PyGILState_Ensure();
    Py_DecRef(tensor->manager);
    PyGILState_Release(state);
}

static void drop_capsule(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, UNCONSUMED)) return;
    take_back(PyCapsule_GetPointer(capsule, UNCONSUMED));
}

/* Returns a new capsule. The caller holds the GIL. */
PyObject *stepwell_lend(ManagedTensor *tensor, PyObject *manager) {
    Py_IncRef(manager);
    tensor->manager = manager;
    tensor->deleter = take_back;
    return PyCapsule_New(tensor, UNCONSUMED, drop_capsule);
}
