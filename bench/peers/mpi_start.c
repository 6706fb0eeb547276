// The shortest job: it starts, counts its ranks and ends. src/compare/start-rank.ts is its counterpart.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int rank, count = 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d\n", count);
  return MPI_Finalize();
}
