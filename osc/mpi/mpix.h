/* What the drop-in offers beyond MPI. Link with -losc_mpi, ahead of MPI.
 *
 *   MPIX_Put_notify(row, n, MPI_DOUBLE, consumer, 0, n, MPI_DOUBLE, counter, win);
 *   MPIX_Win_wait_notify(win, counter, step);   (on the consumer)
 *
 * Errors go to the window's handler. docs/semantics.md gives the rules. */
#pragma once

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MPIX_WIN_NUM_NOTIFY 256

/* As MPI's calls, in a passive epoch; then the target's counter rises by one. */
int MPIX_Put_notify(const void* origin, int count, MPI_Datatype type, int rank, MPI_Aint at,
                    int target_count, MPI_Datatype target_type, int counter, MPI_Win win);
int MPIX_Get_notify(void* result, int count, MPI_Datatype type, int rank, MPI_Aint at,
                    int target_count, MPI_Datatype target_type, int counter, MPI_Win win);
int MPIX_Accumulate_notify(const void* origin, int count, MPI_Datatype type, int rank, MPI_Aint at,
                           int target_count, MPI_Datatype target_type, MPI_Op op, int counter,
                           MPI_Win win);
int MPIX_Get_accumulate_notify(const void* origin, int count, MPI_Datatype type, void* result,
                               int result_count, MPI_Datatype result_type, int rank, MPI_Aint at,
                               int target_count, MPI_Datatype target_type, MPI_Op op, int counter,
                               MPI_Win win);
int MPIX_Win_notify(int rank, int counter, MPI_Win win);

/* On the caller's own counters. A reset gives the value that it cleared. */
int MPIX_Win_get_notify_value(MPI_Win win, int counter, MPI_Count* value);
int MPIX_Win_reset_notify_value(MPI_Win win, int counter, MPI_Count* value);
int MPIX_Win_test_notify(MPI_Win win, int counter, MPI_Count at_least, int* reached);
int MPIX_Win_wait_notify(MPI_Win win, int counter, MPI_Count at_least);

enum { MPIX_CMP_EQ, MPIX_CMP_NE, MPIX_CMP_LT, MPIX_CMP_LE, MPIX_CMP_GT, MPIX_CMP_GE };

/* Sleeps until the integer at `at` in the caller's part of the window compares so with `value`. */
int MPIX_Win_wait_until(MPI_Win win, MPI_Aint at, MPI_Datatype type, int comparison,
                        const void* value);

/* Flushes that cover only the calling thread's operations. */
int MPIX_Win_flush_thread(int rank, MPI_Win win);
int MPIX_Win_flush_thread_all(MPI_Win win);

/* Tell the race checker of ordering that it cannot see: all that was complete before an export
 * comes before all that follows the token's import. A token has 16 bytes for each rank of
 * MPI_COMM_WORLD, or none if the checker is off. */
int MPIX_Order_export(void* token, int capacity, int* size);
int MPIX_Order_import(const void* token, int size);

#ifdef __cplusplus
}
#endif
