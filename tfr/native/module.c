// The kernel as a Python module, which _kernel.pyi describes. Each function borrows its arguments' memory,
// works without the GIL, and hands its buffers over without a copy.

#define Py_LIMITED_API 0x030B0000 // one build serves Python 3.11 and later
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernel.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *thread = PyEval_SaveThread();                                                         \
        statement;                                                                                           \
        PyEval_RestoreThread(thread);                                                                        \
    } while (0)

// The body of a function that borrows the array `in`, and returns the array `out` as a tuple.
#define RUN(call)                                                                                            \
    Status status;                                                                                           \
    WITHOUT_GIL(status = (call));                                                                            \
    release(in, LENGTH(in));                                                                                 \
    return hand_over(status, out, LENGTH(out))

// A Python object that owns a buffer.
typedef struct {
    PyObject base;
    Buffer buffer;
} Memory;

static PyTypeObject *memory_type;

static int memory_view(PyObject *self, Py_buffer *view, int flags) {
    Buffer buffer = ((Memory *)self)->buffer;
    return PyBuffer_FillInfo(view, self, buffer.data, (Py_ssize_t)buffer.size, 0, flags);
}

static void memory_free(PyObject *self) {
    free(((Memory *)self)->buffer.data);
    PyObject_Free(self);
    Py_DECREF(memory_type);
}

// Move a buffer into a Python object, and shrink it if it has much spare room.
static PyObject *to_memory(Buffer *buffer) {
    if (reserve(buffer, 0) != OK)
        return PyErr_NoMemory();
    Memory *memory = PyObject_New(Memory, memory_type);
    if (!memory)
        return NULL;
    uint8_t *fitted =
        buffer->capacity > buffer->size / 4 * 5 ? realloc(buffer->data, buffer->size + 1) : NULL;
    memory->buffer = (Buffer){.data = fitted ? fitted : buffer->data, .size = buffer->size};
    *buffer = (Buffer){0};
    return (PyObject *)memory;
}

static PyObject *raise_for(Status status) {
    if (status == NO_MEMORY)
        return PyErr_NoMemory();
    return PyErr_Format(PyExc_ValueError, "An offset or a count is out of bounds");
}

// Make a tuple of some buffers, or free them and raise.
static PyObject *hand_over(Status status, Buffer *buffers, size_t count) {
    PyObject *tuple = status == OK ? PyTuple_New((Py_ssize_t)count) : raise_for(status);
    for (size_t index = 0; index < count; index++) {
        PyObject *memory = tuple ? to_memory(&buffers[index]) : NULL;
        if (!memory || PyTuple_SetItem(tuple, (Py_ssize_t)index, memory))
            Py_CLEAR(tuple);
        free(buffers[index].data);
    }
    return tuple;
}

static Bytes bytes(Py_buffer view) {
    return (Bytes){view.buf ? view.buf : "", (size_t)view.len};
}

static Writable writable(Py_buffer view) {
    return (Writable){view.buf, (size_t)view.len};
}

static Strings strings(const Py_buffer *two) {
    return (Strings){bytes(two[0]), bytes(two[1])};
}

static Cells cells(const Py_buffer *three, Py_ssize_t stride) {
    return (Cells){bytes(three[0]), bytes(three[1]), (size_t)stride, bytes(three[2])};
}

static void release(Py_buffer *views, size_t count) {
    for (size_t index = 0; index < count; index++)
        PyBuffer_Release(&views[index]);
}

static PyObject *py_find_byte(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[1];
    Buffer out[1] = {0};
    uint8_t byte;
    if (!PyArg_ParseTuple(arguments, "y*b", &in[0], &byte))
        return NULL;
    RUN(find_byte(bytes(in[0]), byte, &out[0]));
}

static PyObject *py_cut_cells(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[4];
    Buffer out[3] = {0};
    uint8_t delimiter;
    Py_ssize_t width, most;
    if (!PyArg_ParseTuple(arguments, "y*y*y*y*bnn", &in[0], &in[1], &in[2], &in[3], &delimiter, &width,
                          &most))
        return NULL;
    Rows rows = {bytes(in[0]), bytes(in[1]),  bytes(in[2]), bytes(in[3]),
                 delimiter,    (size_t)width, (size_t)most};
    RUN(cut_cells(rows, &out[0], &out[1], &out[2]));
}

static PyObject *py_gather_cells(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[3];
    Buffer out[2] = {0};
    Py_ssize_t stride;
    if (!PyArg_ParseTuple(arguments, "(y*y*ny*)", &in[0], &in[1], &stride, &in[2]))
        return NULL;
    RUN(gather_cells(cells(in, stride), &out[0], &out[1]));
}

static PyObject *py_take_strings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *tuples, *result = NULL;
    Py_buffer order;
    if (!PyArg_ParseTuple(arguments, "O!y*", &PyTuple_Type, &tuples, &order))
        return NULL;
    size_t count = (size_t)PyTuple_Size(tuples), done = 0;
    Strings *parts = PyMem_Calloc(count, sizeof(Strings));
    Py_buffer *views = PyMem_Calloc(count, 2 * sizeof(Py_buffer));
    if (!parts || !views)
        PyErr_NoMemory();
    for (; parts && views && done < count; done++) {
        Py_buffer *two = &views[2 * done];
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuples, (Py_ssize_t)done), "y*y*", &two[0], &two[1]))
            break;
        parts[done] = strings(two);
    }
    if (!PyErr_Occurred()) {
        Buffer out[2] = {0};
        Status status;
        WITHOUT_GIL(status = take_strings(parts, count, bytes(order), &out[0], &out[1]));
        result = hand_over(status, out, LENGTH(out));
    }
    release(views, 2 * done);
    release(&order, 1);
    PyMem_Free(parts);
    PyMem_Free(views);
    return result;
}

static PyObject *py_find_quotes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[2];
    Buffer out[2] = {0};
    uint8_t quote, line_end, returns;
    if (!PyArg_ParseTuple(arguments, "y*bby*b", &in[0], &quote, &line_end, &in[1], &returns))
        return NULL;
    Quoting quoting = {quote, line_end, bytes(in[1]), returns};
    RUN(find_quotes(bytes(in[0]), quoting, &out[0], &out[1]));
}

static PyObject *py_strip_quotes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[2];
    uint8_t quote;
    if (!PyArg_ParseTuple(arguments, "y*bw*", &in[0], &quote, &in[1]))
        return NULL;
    Status status;
    WITHOUT_GIL(status = strip_quotes(bytes(in[0]), quote, writable(in[1])));
    release(in, LENGTH(in));
    return hand_over(status, NULL, 0);
}

static PyObject *py_drop_bytes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[3];
    Buffer out[1] = {0};
    Py_ssize_t start;
    if (!PyArg_ParseTuple(arguments, "y*ny*w*", &in[0], &start, &in[1], &in[2]))
        return NULL;
    RUN(drop_bytes(bytes(in[0]), (size_t)start, bytes(in[1]), writable(in[2]), &out[0]));
}

static PyObject *py_parse_numbers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[5];
    Buffer out[3] = {0};
    Py_ssize_t stride;
    int type, shortest;
    uint8_t decimal;
    if (!PyArg_ParseTuple(arguments, "(y*y*ny*)ibp(y*y*)", &in[0], &in[1], &stride, &in[2], &type, &decimal,
                          &shortest, &in[3], &in[4]))
        return NULL;
    NumberStyle style = {(NumberType)type, decimal, shortest, strings(&in[3])};
    RUN(parse_numbers(cells(in, stride), style, &out[0], &out[1], &out[2]));
}

static PyObject *py_cut_objects(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[5];
    Buffer out[4] = {0};
    if (!PyArg_ParseTuple(arguments, "y*y*y*(y*y*)", &in[0], &in[1], &in[2], &in[3], &in[4]))
        return NULL;
    Objects rows = {bytes(in[0]), bytes(in[1]), bytes(in[2]), strings(&in[3])};
    RUN(cut_objects(rows, &out[0], &out[1], &out[2], &out[3]));
}

static PyObject *py_index_texts(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[2];
    Buffer out[2] = {0};
    if (!PyArg_ParseTuple(arguments, "(y*y*)", &in[0], &in[1]))
        return NULL;
    RUN(index_texts(strings(in), &out[0], &out[1]));
}

static PyObject *py_find_texts(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[5];
    Buffer out[1] = {0};
    if (!PyArg_ParseTuple(arguments, "(y*y*)y*(y*y*)", &in[0], &in[1], &in[2], &in[3], &in[4]))
        return NULL;
    RUN(find_texts(strings(in), bytes(in[2]), strings(&in[3]), &out[0]));
}

static PyObject *py_frame_records(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[2];
    Buffer out[2] = {0};
    if (!PyArg_ParseTuple(arguments, "(y*y*)", &in[0], &in[1]))
        return NULL;
    RUN(frame_records(strings(in), &out[0], &out[1]));
}

static PyObject *py_find_frames(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[1];
    Buffer out[1] = {0};
    if (!PyArg_ParseTuple(arguments, "y*", &in[0]))
        return NULL;
    RUN(find_frames(bytes(in[0]), &out[0]));
}

enum { GROUP_VIEWS = 6 };

static bool borrow_group(PyObject *tuple, Py_buffer *in, Group *group) {
    int dtype;
    Py_ssize_t first_bit;
    if (!PyArg_ParseTuple(tuple, "(y*y*)iy*ny*(y*y*)", &in[0], &in[1], &dtype, &in[2], &first_bit, &in[3],
                          &in[4], &in[5]))
        return false;
    *group = (Group){strings(&in[0]),   (Dtype)dtype, bytes(in[2]),
                     (size_t)first_bit, bytes(in[3]), strings(&in[4])};
    return true;
}

static PyObject *py_encode_records(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *tuples, *result = NULL;
    Py_buffer in[2];
    int framed;
    if (!PyArg_ParseTuple(arguments, "O!y*y*p", &PyTuple_Type, &tuples, &in[0], &in[1], &framed))
        return NULL;
    size_t count = (size_t)PyTuple_Size(tuples), done = 0;
    Group *groups = PyMem_Calloc(count, sizeof(Group));
    Py_buffer *views = PyMem_Calloc(count, GROUP_VIEWS * sizeof(Py_buffer));
    if (!groups || !views)
        PyErr_NoMemory();
    while (groups && views && done < count &&
           borrow_group(PyTuple_GetItem(tuples, (Py_ssize_t)done), &views[GROUP_VIEWS * done], &groups[done]))
        done++;
    if (!PyErr_Occurred()) {
        Buffer out[2] = {0};
        Batch batch = {groups, count, bytes(in[0]), bytes(in[1]), framed};
        Status status;
        WITHOUT_GIL(status = encode_records(batch, &out[0], &out[1]));
        result = hand_over(status, out, LENGTH(out));
    }
    release(views, GROUP_VIEWS * done);
    release(in, LENGTH(in));
    PyMem_Free(groups);
    PyMem_Free(views);
    return result;
}

// Make a Python list of the columns. The list takes ownership of their buffers.
static PyObject *to_list(Buffer columns) {
    size_t count = columns.size / sizeof(Column);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; list && index < count; index++) {
        Column *column = (Column *)columns.data + index;
        Buffer buffers[] = {column->rows, column->ends, column->item_offsets, column->items};
        *column = (Column){.name = column->name, .dtype = column->dtype, .singles = column->singles};
        PyObject *item =
            Py_BuildValue("y#inN", column->name.data, (Py_ssize_t)column->name.size, (int)column->dtype,
                          (Py_ssize_t)column->singles, hand_over(OK, buffers, LENGTH(buffers)));
        if (!item || PyList_SetItem(list, (Py_ssize_t)index, item))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *py_decode_records(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer in[2];
    Buffer columns = {0}, fallback = {0};
    if (!PyArg_ParseTuple(arguments, "(y*y*)", &in[0], &in[1]))
        return NULL;
    Status status;
    WITHOUT_GIL(status = decode_records(strings(in), &columns, &fallback));
    PyObject *list = status == OK ? to_list(columns) : raise_for(status);
    PyObject *result = list ? Py_BuildValue("NN", list, to_memory(&fallback)) : NULL;
    release(in, LENGTH(in));
    free_columns(&columns);
    free(fallback.data);
    return result;
}

// The only function that keeps the GIL, since it creates Python objects.
static PyObject *py_fill_with_bytes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *array;
    Py_buffer in[2], out;
    if (!PyArg_ParseTuple(arguments, "O(y*y*)", &array, &in[0], &in[1]))
        return NULL;
    if (!PyObject_GetBuffer(array, &out, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) {
        Strings items = strings(in);
        size_t count = string_count(items);
        bool fits = !strcmp(out.format, "O") && (size_t)out.len == count * sizeof(PyObject *);
        Status status = fits ? OK : OUT_OF_BOUNDS;
        PyObject **slots = out.buf;
        Bytes item;
        for (size_t at = 0; status == OK && at < count && !(status = string_at(items, at, &item)); at++) {
            PyObject *old = slots[at];
            PyObject *value = PyBytes_FromStringAndSize((const char *)item.data, (Py_ssize_t)item.size);
            if (!value) {
                status = NO_MEMORY;
                break;
            }
            slots[at] = value;
            Py_XDECREF(old);
        }
        if (status != OK)
            raise_for(status);
        PyBuffer_Release(&out);
    }
    release(in, LENGTH(in));
    return PyErr_Occurred() ? NULL : PyTuple_New(0);
}

#define FUNCTION(name) {#name, py_##name, METH_VARARGS, NULL}

static PyMethodDef functions[] = {
    FUNCTION(find_byte),
    FUNCTION(cut_cells),
    FUNCTION(gather_cells),
    FUNCTION(find_quotes),
    FUNCTION(strip_quotes),
    FUNCTION(drop_bytes),
    FUNCTION(parse_numbers),
    FUNCTION(index_texts),
    FUNCTION(find_texts),
    FUNCTION(frame_records),
    FUNCTION(find_frames),
    FUNCTION(encode_records),
    FUNCTION(decode_records),
    FUNCTION(fill_with_bytes),
    FUNCTION(cut_objects),
    FUNCTION(take_strings),
    {0},
};

PyMODINIT_FUNC PyInit__kernel(void) {
    // Python's slots take functions as data pointers, which ISO C leaves to the platform.
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, __extension__(void *) memory_view},
        {Py_tp_dealloc, __extension__(void *) memory_free},
        {0},
    };
    static PyType_Spec memory = {"tfr.native._kernel.Memory", sizeof(Memory), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "tfr.native._kernel", .m_size = -1,
                                 .m_methods = functions};
    choose_crc32c();
    memory_type = (PyTypeObject *)PyType_FromSpec(&memory);
    return memory_type ? PyModule_Create(&module) : NULL;
}
