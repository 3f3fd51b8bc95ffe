! One program for Fortran's three bindings. Define MPIF_H, USE_MPI or USE_MPI_F08.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

module state
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  HANDLE(MPI_Win) :: win
  integer(MPI_ADDRESS_KIND) :: deleted = 0
  integer :: raised = 0
contains
  subroutine check(holds, what)
    logical :: holds
    character(*) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine on_delete(window, keyval, value, extra, error)
    HANDLE(MPI_Win) :: window
    integer :: keyval, error
    integer(MPI_ADDRESS_KIND) :: value, extra
    call check(window == win, 'the window in a delete callback')
    deleted = value + extra
    error = MPI_SUCCESS
  end subroutine

  subroutine on_error(window, code)
    HANDLE(MPI_Win) :: window
    integer :: code
    call check(window == win, 'the window in an error handler')
    raised = code
  end subroutine

  subroutine check_attribute(keyval, expected, what)
    integer :: keyval, error
    integer(MPI_ADDRESS_KIND) :: expected, value
    character(*) :: what
    logical :: found
    call MPI_Win_get_attr(win, keyval, value, found, error)
    call check(error == MPI_SUCCESS .and. found .and. value == expected, what)
  end subroutine
end module

program bindings
  use state
  implicit none
  integer, parameter :: address = MPI_ADDRESS_KIND
  double precision, volatile :: cells(4) = 0, fetched(2) = 0
  double precision :: sent(2)
  integer(address) :: base
  integer :: rank, peer, keyval, length, error
  character(MPI_MAX_OBJECT_NAME) :: name
  HANDLE(MPI_Errhandler) :: handler
  HANDLE(MPI_Request) :: request

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  peer = 1 - rank
  sent = [1 + rank, 10 + rank]
  call MPI_Win_create(cells, 32_address, 8, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)

  call MPI_Win_fence(0, win, error)
  call MPI_Put(sent, 2, MPI_DOUBLE_PRECISION, peer, 1_address, 2, MPI_DOUBLE_PRECISION, win, error)
  call MPI_Win_fence(0, win, error)
  call MPI_Accumulate(sent, 2, MPI_REAL8, peer, 1_address, 2, MPI_REAL8, MPI_SUM, win, error)
  call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, error)
  call check(all(cells == [0, 2 + 2 * peer, 20 + 2 * peer, 0]), 'put and accumulate')
  call MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win, error)
  call MPI_Rget(fetched, 2, MPI_REAL8, peer, 1_address, 2, MPI_REAL8, win, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call check(all(fetched == 2 * sent), 'a request')
  call MPI_Win_unlock(peer, win, error)

  call MPI_Get_address(cells, base, error)
  call check_attribute(MPI_WIN_BASE, base, 'the base')
  call check_attribute(MPI_WIN_SIZE, 32_address, 'the size')
  call check_attribute(MPI_WIN_DISP_UNIT, 8_address, 'the unit')
  call check_attribute(MPI_WIN_CREATE_FLAVOR, int(MPI_WIN_FLAVOR_CREATE, address), 'the flavour')
  call check_attribute(MPI_WIN_MODEL, int(MPI_WIN_UNIFIED, address), 'the model')
  call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, keyval, 5_address, error)
  call MPI_Win_set_attr(win, keyval, 2_address**40, error)
  call check_attribute(keyval, 2_address**40, 'an attribute')
  call MPI_Win_delete_attr(win, keyval, error)
  call check(deleted == 2_address**40 + 5, 'deleting an attribute')
  call MPI_Win_set_attr(win, keyval, 7_address, error)
  call MPI_Win_free_keyval(keyval, error)
  call MPI_Win_set_name(win, 'cells', error)
  call MPI_Win_get_name(win, name, length, error)
#ifdef USE_MPI_F08
  ! Open MPI 4.1's binding copies one character, with or without osc.
  call check(name(1:1) == 'c' .and. length == 5, 'the name')
#else
  call check(name == 'cells' .and. length == 5, 'the name')
#endif

  call MPI_Win_create_errhandler(on_error, handler, error)
  call MPI_Win_set_errhandler(win, handler, error)
  call MPI_Errhandler_free(handler, error)
  call MPI_Win_unlock(peer, win, error)
  call check(error == MPI_ERR_RMA_SYNC .and. raised == error, 'an error handler')

  call MPI_Win_free(win, error)
  call check(win == MPI_WIN_NULL .and. deleted == 12, 'freeing the window')
  call MPI_Finalize(error)
end program
