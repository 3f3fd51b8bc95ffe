"""One-sided calls from mpi4py. Rank 0 prints every rank's results."""

from array import array

from mpi4py import MPI

comm = MPI.COMM_WORLD
right = (comm.rank + 1) % comm.size
cells = array("q", [0] * 8)
win = MPI.Win.Create(cells, cells.itemsize, comm=comm)
win.Set_name("cells")

every_other = MPI.INT64_T.Create_vector(3, 1, 2).Commit()
win.Fence()
win.Put(array("q", [comm.rank, 7, 9]), right, target=(1, 1, every_other))
win.Accumulate(array("q", [comm.rank + 1]), 0, op=MPI.SUM)
win.Fence()

ticket, fetched = array("q", [0]), array("q", [0] * 3)
win.Lock_all()
win.Fetch_and_op(array("q", [1]), ticket, 0, 7)
win.Rget(fetched, right, target=(1, 1, every_other)).Wait()
win.Unlock_all()
comm.Barrier()

shared = MPI.Win.Allocate_shared(1, comm=comm)
shared.Fence()
shared.tomemory()[0] = 40 + comm.rank
shared.Fence()
neighbour = shared.Shared_query(right)[0][0]
shared.Free()

results = comm.gather((list(cells), list(fetched), neighbour, win.Get_name()))
tickets = comm.gather(ticket[0])
win.Free()
if comm.rank == 0:
    print("result", results, sorted(tickets))
