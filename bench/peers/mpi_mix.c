// The seeded mix of unlike calls that src/programs/mix.ts makes, on any MPI. It prints one JSON line.
//   mpirun -n 2 ./mpi_mix
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 2000, PASSES = 25, LINE = 16, POOL = 1 << 17, KINDS = 8 };
static int rank, world;
static uint32_t state = 1;
static float *send_pool, *recv_pool;
static double checksum;

static uint32_t below(uint32_t limit) {
  state = state * 1664525u + 1013904223u;
  return (state >> 8) % limit;
}

static void produce(float *data, int count) {
  for (int i = 0; i < count; i += LINE) data[i] = (float)(1 + rank);
}

static void consume(const float *data, int count) {
  int large = 0;
  for (int i = 0; i < count; i += LINE) large += data[i] > 1;
  checksum += large;
}

static void call(void) {
  MPI_Comm all = MPI_COMM_WORLD;
  const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_MIN};
  const int kind = below(KINDS), least = 4 << below(13);
  const int part = (least + below(least) + world - 1) / world, count = part * world;
  float *send = send_pool + below(POOL - count);
  float *recv = recv_pool + below(POOL - count);
  const MPI_Op op = ops[below(3)];
  const int root = below(world);
  double number = part + rank;
  switch (kind) {
    case 0:
    case 1:
      produce(recv, count);
      MPI_Allreduce(MPI_IN_PLACE, recv, count, MPI_FLOAT, op, all);
      return consume(recv, count);
    case 2:
      MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_DOUBLE, op, all);
      checksum += number;
      return;
    case 3:
      produce(recv, rank == root ? count : 0);
      MPI_Bcast(recv, count, MPI_FLOAT, root, all);
      return consume(recv, count);
    case 4:
      produce(send, part);
      MPI_Allgather(send, part, MPI_FLOAT, recv, part, MPI_FLOAT, all);
      return consume(recv, count);
    case 5:
      produce(send, count);
      MPI_Reduce_scatter_block(send, recv, part, MPI_FLOAT, op, all);
      return consume(recv, part);
    case 6:
      produce(send, count);
      MPI_Alltoall(send, part, MPI_FLOAT, recv, part, MPI_FLOAT, all);
      return consume(recv, count);
    default:
      produce(send, count);
      MPI_Sendrecv(send, count, MPI_FLOAT, (rank + 1) % world, root, recv, count, MPI_FLOAT,
                   (rank + world - 1) % world, root, all, MPI_STATUS_IGNORE);
      return consume(recv, count);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world);
  send_pool = aligned_alloc(64, POOL * sizeof(float));
  recv_pool = aligned_alloc(64, POOL * sizeof(float));
  double ms[PASSES];
  for (int pass = 0; pass < PASSES; pass++) {
    for (int i = 0; i < POOL; i++) send_pool[i] = recv_pool[i] = (float)((i + rank) % 3);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int i = 0; i < CALLS; i++) call();
    ms[pass] = 1e3 * (MPI_Wtime() - start);
  }
  MPI_Allreduce(MPI_IN_PLACE, ms, PASSES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("{\"result\":%.0f,\"ms\":[", checksum);
    for (int pass = 0; pass < PASSES; pass++) printf("%s%.3f", pass > 0 ? "," : "", ms[pass]);
    printf("]}\n");
  }
  MPI_Finalize();
}
