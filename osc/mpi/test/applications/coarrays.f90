! Coarrays with events, locks and atomics. The first image prints what it ends with.
program coarrays
  use iso_fortran_env
  implicit none
  type(event_type) :: arrived[*]
  type(lock_type) :: guard[*]
  integer(atomic_int_kind) :: tickets[*], winner[*], old, total
  integer :: guarded[*], wins, right, i
  real(real64), allocatable :: grid(:, :)[:]

  right = mod(this_image(), num_images()) + 1
  allocate (grid(8, 8)[*])
  grid = 0
  guarded = 0
  call atomic_define(tickets, 0)
  call atomic_define(winner, 0)
  sync all

  grid(3, :)[right] = [(real(10 * this_image() + i, real64), i = 1, 8)]
  event post (arrived[right])
  event wait (arrived)
  do i = 1, 50
    lock (guard[1])
    guarded[1] = guarded[1] + this_image()
    unlock (guard[1])
    call atomic_fetch_add(tickets[1], 1, old)
  end do
  call atomic_cas(winner[1], old, 0, this_image())
  wins = merge(1, 0, old == 0)
  call co_sum(wins)
  sync all

  if (this_image() == 1) then
    call atomic_ref(total, tickets)
    print '(a, 5(1x, i0))', 'result', nint(sum(grid)), nint(sum(grid(3, 2:8:2)[right])), &
      guarded, total, wins
  end if
  sync all
end program
