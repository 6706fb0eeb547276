// Makes NCCL take this process for a host of its own.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) process.env.NCCL_HOSTID = `tutti-${process.pid}`;
