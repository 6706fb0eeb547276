// Joins by the environment alone, and prints who it is and a sum, or the error.
import { init } from '@tutti/core';

try {
  const comm = await init();
  const { rank, size, localRank } = comm;
  console.log(
    JSON.stringify({ rank, size, localRank, sum: await comm.allReduce(rank + Number(process.argv[2] ?? 0)) }),
  );
  await comm.close();
} catch ({ code, ranks, message }) {
  console.log(JSON.stringify({ code, ranks, message }));
  process.exitCode = 1;
}
