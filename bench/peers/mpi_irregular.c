// What src/irregular/rank.ts does, on any MPI: a histogram, an index-gather and a shuffle. Each buckets by owner and
// calls MPI_Alltoallv. It prints one JSON line for each.
//   mpirun -n 2 ./mpi_irregular 10000000
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A batch goes whole, or in pieces that stay in the cache, whichever a trial shows to be faster.
enum { PASSES = 3, PIECE = 1 << 16 };
static int rank, world, count, cells, rows;
static int *send_counts, *send_starts, *recv_counts, *recv_starts, *cursors;
static uint32_t *indices, *table, *out, *offsets, *places, *answers, *asked, *keys, *got_keys, multiplier, shift;
static int *destinations, asked_room, got_rows, has_room;
static double *amounts, *sorted_amounts, *got_amounts;

static uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

static uint32_t random_at(int i) { return mix(i + mix(rank + 1)); }

// Takes `send_counts`, and returns how many items come here.
static int exchange_counts(void) {
  MPI_Alltoall(send_counts, 1, MPI_INT, recv_counts, 1, MPI_INT, MPI_COMM_WORLD);
  int sent = 0, received = 0;
  for (int peer = 0; peer < world; peer++) {
    cursors[peer] = send_starts[peer] = sent;
    recv_starts[peer] = received;
    sent += send_counts[peer];
    received += recv_counts[peer];
  }
  return received;
}

static void forward(const void *send, void *recv, MPI_Datatype type) {
  MPI_Alltoallv(send, send_counts, send_starts, type, recv, recv_counts, recv_starts, type, MPI_COMM_WORLD);
}

// Sends each index's offset to its owner, and returns how many have come into `asked`.
static inline int ask(const uint32_t *restrict some, int length, uint32_t *restrict where) {
  int *counts = send_counts, *next = cursors;
  uint32_t *sorted = offsets;
  // A multiplication takes the place of the division by a block's length.
  const uint64_t block = cells, times = multiplier, bits = shift;
  memset(counts, 0, world * sizeof(int));
  for (int i = 0; i < length; i++) counts[some[i] * times >> bits]++;
  const int received = exchange_counts();
  if (received > asked_room) asked = realloc(asked, (asked_room = received) * sizeof(uint32_t));
  for (int i = 0; i < length; i++) {
    const uint32_t owner = some[i] * times >> bits, place = next[owner]++;
    sorted[place] = some[i] - owner * block;
    if (where) where[i] = place;
  }
  forward(sorted, asked, MPI_UINT32_T);
  return received;
}

static void histogram(int from, int length) {
  const int received = ask(indices + from, length, NULL);
  for (int i = 0; i < received; i++) table[asked[i]]++;
}

static void gather(int from, int length) {
  const int received = ask(indices + from, length, places);
  for (int i = 0; i < received; i++) asked[i] = table[asked[i]];
  MPI_Alltoallv(asked, recv_counts, recv_starts, MPI_UINT32_T, answers, send_counts, send_starts, MPI_UINT32_T,
                MPI_COMM_WORLD);
  for (int i = 0; i < length; i++) out[from + i] = answers[places[i]];
}

// Without `has_room`, the result is allocated anew, as `comm.shuffle`'s is without `out`. The rest is reused.
static void shuffle(int from, int length) {
  int *counts = send_counts, *next = cursors;
  const int *restrict to = destinations + from;
  memset(counts, 0, world * sizeof(int));
  for (int i = 0; i < length; i++) counts[to[i]]++;
  got_rows = exchange_counts();
  for (int i = 0; i < length; i++) {
    const int place = next[to[i]]++;
    offsets[place] = keys[from + i];
    sorted_amounts[place] = amounts[from + i];
  }
  if (!has_room) {
    free(got_keys);
    free(got_amounts);
    got_keys = malloc(got_rows * sizeof(uint32_t));
    got_amounts = malloc(got_rows * sizeof(double));
  }
  forward(offsets, got_keys, MPI_UINT32_T);
  forward(sorted_amounts, got_amounts, MPI_DOUBLE);
}

static double time_pass(void (*kernel)(int, int), int length, int piece) {
  if (kernel == histogram) memset(table, 0, cells * sizeof(uint32_t));
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int from = 0; from < length; from += piece) kernel(from, length - from < piece ? length - from : piece);
  MPI_Barrier(MPI_COMM_WORLD);
  double ms = (MPI_Wtime() - start) * 1e3;
  MPI_Allreduce(MPI_IN_PLACE, &ms, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return ms;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double measure(void (*kernel)(int, int), int length) {
  double ms[PASSES];
  time_pass(kernel, length, length);
  const int piece =
      kernel != shuffle && time_pass(kernel, length, PIECE) < time_pass(kernel, length, length) ? PIECE : length;
  for (int pass = 0; pass < PASSES; pass++) ms[pass] = time_pass(kernel, length, piece);
  qsort(ms, PASSES, sizeof(double), ascending);
  return ms[PASSES / 2];
}

// Depends on every value, its place and its rank.
static uint32_t checksum(const uint32_t *values, int length) {
  uint32_t sum = 0;
  for (int i = 0; i < length; i++) sum += values[i] * (random_at(i) | 1);
  return sum;
}

static void report(const char *kernel, int size, double ms, uint32_t check) {
  MPI_Allreduce(MPI_IN_PLACE, &check, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("{\"kernel\":\"%s\",\"size\":%d,\"ms\":%.4f,\"check\":%u}\n", kernel, size, ms, check);
}

static void on_table(int length) {
  const uint32_t total = (uint32_t)(cells = length) * world;
  for (shift = 31; (1ull << (shift - 31)) < (uint64_t)cells;) shift++;
  multiplier = (1ull << shift) / cells + 1;
  for (int i = 0; i < count; i++) indices[i] = random_at(i) % total;
  double ms = measure(histogram, count);
  report("histogram", cells, ms, checksum(table, cells));
  for (int i = 0; i < cells; i++) table[i] = mix(rank * cells + i);
  ms = measure(gather, count);
  report("index-gather", cells, ms, checksum(out, count));
  if (cells < count) return;
  for (int i = 0; i < count; i++) indices[i] = mix(random_at(i) >> (8 + mix(random_at(i)) % 24)) % total;
  ms = measure(histogram, count);
  report("skewed histogram", cells, ms, checksum(table, cells));
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world);
  count = atoi(argv[1]);
  rows = count / 10 * 4;
  int **lists[] = {&send_counts, &send_starts, &recv_counts, &recv_starts, &cursors};
  for (int i = 0; i < 5; i++) *lists[i] = malloc(world * sizeof(int));
  uint32_t **arrays[] = {&indices, &table, &out, &offsets, &places, &answers, &keys};
  for (int i = 0; i < 7; i++) *arrays[i] = malloc(count * sizeof(uint32_t));
  on_table(count / 100);
  on_table(count);

  destinations = malloc(rows * sizeof(int));
  amounts = malloc(rows * sizeof(double));
  sorted_amounts = malloc(rows * sizeof(double));
  for (int i = 0; i < rows; i++) {
    keys[i] = random_at(i);
    amounts[i] = i;
    destinations[i] = keys[i] % world;
  }
  for (has_room = 0; has_room < 2; has_room++) {
    const double ms = measure(shuffle, rows);
    for (int i = 0; i < got_rows; i++) got_keys[i] += (uint32_t)got_amounts[i];
    report(has_room ? "shuffle into out" : "shuffle", rows, ms, checksum(got_keys, got_rows));
  }
  return MPI_Finalize();
}
