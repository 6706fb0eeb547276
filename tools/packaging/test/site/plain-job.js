export default (comm) => comm.allReduce(comm.rank + 1);
