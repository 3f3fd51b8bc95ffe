// Communicators, attributes, names, groups, info and error handlers.
#include <stdint.h>
#include <string.h>

#include "osc/mpi/test/cases.h"

static void* AttributeOf(MPI_Win win, int keyval) {
  void* value = nullptr;
  int found = 0;
  CHECK(MPI_Win_get_attr(win, keyval, &value, &found) == MPI_SUCCESS && found);
  return value;
}

// The first windows are on parts of the job, and outlive their communicators.
static void TestSubcommunicators() {
  for (int together = 0; together < 2; ++together) {
    MPI_Comm comm;
    MPI_Group group, expected;
    MPI_Win win;
    int cell = -1, comparison = MPI_UNEQUAL;
    MPI_Comm_split(MPI_COMM_WORLD, together ? 0 : rank, -rank, &comm);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, comm, &win);
    MPI_Comm_group(comm, &expected);
    MPI_Comm_free(&comm);
    MPI_Win_get_group(win, &group);
    MPI_Group_compare(group, expected, &comparison);
    CHECK(comparison == MPI_IDENT);
    MPI_Win_post(group, 0, win);
    MPI_Win_start(group, 0, win);
    // The ranks are reversed, so this is the peer's.
    MPI_Put(&rank, 1, MPI_INT, together ? rank : 0, 0, 1, MPI_INT, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    CHECK(cell == (together ? peer : rank));
    CHECK(AttributeOf(win, MPI_WIN_BASE) == &cell);
    CHECK(*(int*)AttributeOf(win, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_CREATE);
    MPI_Group_free(&group);
    MPI_Group_free(&expected);
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);
  }
}

static int AddValue(MPI_Win win, int keyval, void* value, void* sum) {
  CHECK(keyval != MPI_KEYVAL_INVALID && *(MPI_Aint*)AttributeOf(win, MPI_WIN_SIZE) == 12);
  *(int*)sum += *(int*)value;
  return MPI_SUCCESS;
}

static void TestAttributes() {
  int *memory = nullptr, keyval = 0, deleted = 0, found = 1, values[] = {1, 10, 100};
  void* value = nullptr;
  MPI_Win win = MakeWindow(3, &memory);
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  CHECK(AttributeOf(win, MPI_WIN_BASE) == memory);
  CHECK(*(int*)AttributeOf(win, MPI_WIN_DISP_UNIT) == 4);
  CHECK(*(int*)AttributeOf(win, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_ALLOCATE);
  CHECK(*(int*)AttributeOf(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
  CHECK(ClassOf(MPI_Win_set_attr(win, MPI_WIN_BASE, nullptr)) == MPI_ERR_KEYVAL);
  CHECK(ClassOf(MPI_Win_get_attr(win, MPI_KEYVAL_INVALID, &value, &found)) == MPI_ERR_KEYVAL);

  MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, AddValue, &keyval, &deleted);
  MPI_Win_set_attr(win, keyval, &values[0]);
  MPI_Win_set_attr(win, keyval, &values[1]);
  CHECK(deleted == 1 && AttributeOf(win, keyval) == &values[1]);
  MPI_Win_delete_attr(win, keyval);
  CHECK(MPI_Win_get_attr(win, keyval, &value, &found) == MPI_SUCCESS && !found && deleted == 11);
  MPI_Win_set_attr(win, keyval, &values[2]);
  MPI_Win_free_keyval(&keyval);
  CHECK(keyval == MPI_KEYVAL_INVALID && deleted == 11);
  MPI_Win_free(&win);
  CHECK(deleted == 111);
}

static void TestNamesAndInfo() {
  int *memory = nullptr, length = -1, found = 0;
  char text[2 * MPI_MAX_OBJECT_NAME];
  MPI_Win win = MakeWindow(1, &memory);
  MPI_Win_get_name(win, text, &length);
  CHECK(length == 0 && text[0] == '\0');
  MPI_Win_set_name(win, " halo  ");
  MPI_Win_get_name(win, text, &length);
  CHECK(length == 5 && strcmp(text, " halo") == 0);
  memset(text, 'x', sizeof text - 1);
  text[sizeof text - 1] = '\0';
  MPI_Win_set_name(win, text);
  MPI_Win_get_name(win, text, &length);
  CHECK(length == MPI_MAX_OBJECT_NAME - 1 && text[length] == '\0');

  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "accumulate_ordering", "none");
  MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
  MPI_Win_set_info(win, info);
  void* aligned = nullptr;
  MPI_Alloc_mem(1, info, &aligned);
  CHECK(aligned != nullptr && (uintptr_t)aligned % 65536 == 0);
  MPI_Free_mem(aligned);
  MPI_Info_free(&info);
  MPI_Win_get_info(win, &info);
  MPI_Info_get(info, "accumulate_ordering", sizeof text - 1, text, &found);
  CHECK(found && strcmp(text, "none") == 0);
  MPI_Info_free(&info);

#if MPI_VERSION >= 5
  CHECK(MPI_Win_fromint(MPI_Win_toint(win)) == win);
  CHECK(MPI_Win_fromint(MPI_Win_toint(MPI_WIN_NULL)) == MPI_WIN_NULL);
#endif
#ifndef MPI_ABI
  CHECK(MPI_Win_f2c(MPI_Win_c2f(win)) == win);
  CHECK(MPI_Win_f2c(MPI_Win_c2f(MPI_WIN_NULL)) == MPI_WIN_NULL);
#endif
  MPI_Win_free(&win);
}

static MPI_Win failed_window;
static int last_class;

static void Record(MPI_Win* win, int* code, ...) {
  failed_window = *win;
  last_class = ClassOf(*code);
}

#define CHECK_RAISES(call, error_class) \
  CHECK((last_class = 0, ClassOf(call) == (error_class) && last_class == (error_class)))

static void TestErrorHandlers() {
  int *memory = nullptr, length = 0;
  char text[MPI_MAX_ERROR_STRING];
  MPI_Win win = MakeWindow(1, &memory);
  MPI_Errhandler handler, lent;
  // More references than the host holds to its predefined handler.
  for (int i = 0; i < 100; ++i) {
    MPI_Win_get_errhandler(win, &lent);
    CHECK(lent == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&lent);
  }
  MPI_Win_create_errhandler(Record, &handler);
  MPI_Win_set_errhandler(win, handler);
  MPI_Win_get_errhandler(win, &lent);
  CHECK(lent == handler);
  MPI_Errhandler_free(&lent);
  MPI_Errhandler_free(&handler);
  CHECK(handler == MPI_ERRHANDLER_NULL);

  CHECK(MPI_Win_call_errhandler(win, MPI_ERR_OTHER) == MPI_SUCCESS);
  CHECK(last_class == MPI_ERR_OTHER && failed_window == win);
  CHECK_RAISES(MPI_Put(&rank, 1, MPI_INT, peer, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
  CHECK_RAISES(MPI_Win_lock(-5, peer, 0, win), MPI_ERR_LOCKTYPE);
  CHECK_RAISES(MPI_Win_lock_all(1 << 20, win), MPI_ERR_ASSERT);
  CHECK_RAISES(MPI_Win_start(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP);
  CHECK_RAISES(MPI_Win_set_errhandler(win, MPI_ERRHANDLER_NULL), MPI_ERR_ARG);
  MPI_Win_lock_all(0, win);
  for (int target = -4; target < 0; ++target) {
    const int code = MPI_Put(&rank, 1, MPI_INT, target, 0, 1, MPI_INT, win);
    CHECK(ClassOf(code) == (target == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK));
  }
  CHECK_RAISES(MPI_Accumulate(&rank, 1, MPI_INT, peer, 0, 1, MPI_INT, MPI_OP_NULL, win),
               MPI_ERR_OP);
  CHECK_RAISES(MPI_Put(&rank, -1, MPI_INT, peer, 0, -1, MPI_INT, win), MPI_ERR_COUNT);
  MPI_Error_string(MPI_ERR_COUNT, text, &length);
  CHECK(strstr(text, "-1 is negative") != nullptr && length == (int)strlen(text));
  MPI_Win_unlock_all(win);

  MPI_Win stale = win;
  MPI_Win_free(&win);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  CHECK(ClassOf(MPI_Win_sync(stale)) == MPI_ERR_WIN);
  CHECK(ClassOf(MPI_Win_sync(MPI_WIN_NULL)) == MPI_ERR_WIN);
  CHECK(ClassOf(MPI_Free_mem(text)) == MPI_ERR_BASE);
  CHECK(ClassOf(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_NULL, &win)) == MPI_ERR_COMM);
  MPI_Comm inter;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, peer, 0, &inter);
  MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
  CHECK(ClassOf(MPI_Win_create_dynamic(MPI_INFO_NULL, inter, &win)) == MPI_ERR_COMM);
  MPI_Comm_free(&inter);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

void TestHandles() {
  TestSubcommunicators();
  TestAttributes();
  TestNamesAndInfo();
  TestErrorHandlers();
}
