// The counterparts of src/programs/halo.ts and transpose.ts on any MPI, packed by hand. It prints one JSON line.
//   mpirun -n 2 ./mpi_grid halo|transpose SIDE STEPS PASSES
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIRECTIONS = 26, LINE = 8, MOST_PASSES = 64 };
static int rank, world, side;
static double checksum;

static double *filled(size_t count) {
  double *cells = malloc(count * sizeof(double));
  for (size_t i = 0; i < count; i++) cells[i] = (double)((i + rank) % 11);
  return cells;
}

// The halo: a block of side^3 cells on each rank, with one layer of ghosts. The ranks lie along the first axis.
typedef struct {
  int first[3], counts[3], cells, peer;
  double *buffer;
} Box;
static Box sends[DIRECTIONS], receives[DIRECTIONS];
static double *block;

static double *row_at(int k, int j, int i) { return block + ((size_t)(k + 1) * (side + 2) + j + 1) * (side + 2) + i + 1; }

static void copy_box(const Box *box, int packs) {
  double *packed = box->buffer;
  const int run = box->counts[2];
  for (int k = 0; k < box->counts[0]; k++) {
    for (int j = 0; j < box->counts[1]; j++, packed += run) {
      double *row = row_at(box->first[0] + k, box->first[1] + j, box->first[2]);
      if (run > 1) memcpy(packs ? packed : row, packs ? row : packed, run * sizeof(double));
      else if (packs) *packed = *row;
      else *row = *packed;
    }
  }
}

static void open_halo(void) {
  block = filled((size_t)(side + 2) * (side + 2) * (side + 2));
  for (int code = 0, n = 0; code < 27; code++) {
    if (code == 13) continue;
    const int step[3] = {code / 9 - 1, code / 3 % 3 - 1, code % 3 - 1};
    Box *out = &sends[n], *in = &receives[n++];
    out->cells = 1;
    for (int axis = 0; axis < 3; axis++) {
      out->counts[axis] = in->counts[axis] = step[axis] == 0 ? side : 1;
      out->first[axis] = step[axis] > 0 ? side - 1 : 0;
      in->first[axis] = step[axis] > 0 ? -1 : step[axis] < 0 ? side : 0;
      out->cells *= out->counts[axis];
    }
    in->cells = out->cells;
    out->peer = (rank + step[0] + world) % world, in->peer = (rank - step[0] + world) % world;
    out->buffer = filled(out->cells), in->buffer = filled(in->cells);
  }
}

static void halo_step(int step) {
  MPI_Request requests[2 * DIRECTIONS];
  for (int j = 0; j < side; j++)
    for (int i = 0; i < side; i += LINE) *row_at(0, j, i) = *row_at(side - 1, j, i) = step % 5 + rank;
  for (int n = 0; n < DIRECTIONS; n++)
    MPI_Irecv(receives[n].buffer, receives[n].cells, MPI_DOUBLE, receives[n].peer, n, MPI_COMM_WORLD, &requests[n]);
  for (int n = 0; n < DIRECTIONS; n++) {
    copy_box(&sends[n], 1);
    MPI_Isend(sends[n].buffer, sends[n].cells, MPI_DOUBLE, sends[n].peer, n, MPI_COMM_WORLD, &requests[DIRECTIONS + n]);
  }
  MPI_Waitall(2 * DIRECTIONS, requests, MPI_STATUSES_IGNORE);
  for (int n = 0; n < DIRECTIONS; n++) copy_box(&receives[n], 0);
  double sum = 0;
  for (int j = 0; j < side; j++)
    for (int i = 0; i < side; i += LINE) sum += *row_at(-1, j, i) + *row_at(side, j, i);
  checksum += sum;
}

// The transpose: side^2 cells go from blocks of rows to blocks of columns, and back. The ranks must divide the side.
static double *rows, *columns, *packed;

static void copy_tiles(int packs) {
  const size_t part = side / world;
  for (int peer = 0; peer < world; peer++) {
    // A rank's own tile needs no message, and so no buffer.
    double *tile = (peer == rank ? columns : packed) + peer * part * part;
    for (size_t j = 0; j < part; j++) {
      double *row = rows + j * side + peer * part;
      memcpy(packs ? tile + j * part : row, packs ? row : tile + j * part, part * sizeof(double));
    }
  }
}

static void swap_tiles(double *from, double *to) {
  const size_t tile = (size_t)(side / world) * (side / world);
  for (int distance = 1; distance < world; distance++) {
    const int next = (rank + distance) % world, last = (rank - distance + world) % world;
    MPI_Sendrecv(from + next * tile, tile, MPI_DOUBLE, next, 0, to + last * tile, tile, MPI_DOUBLE, last, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void transpose_step(int step) {
  const size_t count = (size_t)side * side / world;
  copy_tiles(1);
  swap_tiles(packed, columns);
  columns[step * 7919ul % count] += 1 + rank;
  swap_tiles(columns, packed);
  copy_tiles(0);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world);
  const int is_halo = strcmp(argv[1], "halo") == 0, steps = atoi(argv[3]), passes = atoi(argv[4]);
  side = atoi(argv[2]);
  const size_t count = is_halo ? (size_t)(side + 2) * (side + 2) * (side + 2) : (size_t)side * side / world;
  if (is_halo) open_halo();
  else rows = filled(count), columns = filled(count), packed = filled(count);
  double ms[MOST_PASSES];
  for (int pass = 0; pass < passes; pass++) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int step = 0; step < steps; step++) is_halo ? halo_step(step) : transpose_step(step);
    ms[pass] = 1e3 * (MPI_Wtime() - start);
  }
  for (size_t i = 0; i < count; i++) checksum += (is_halo ? block : rows)[i] * (double)(i % 7);
  MPI_Allreduce(MPI_IN_PLACE, ms, passes, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("{\"result\":%.0f,\"ms\":[", checksum);
    for (int pass = 0; pass < passes; pass++) printf("%s%.3f", pass > 0 ? "," : "", ms[pass]);
    printf("]}\n");
  }
  MPI_Finalize();
}
