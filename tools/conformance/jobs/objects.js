// Fails unless every rank reads every other's object.
import { deepStrictEqual } from 'node:assert';
import { encode, init } from '@tutti/core';

const of = (rank) => ({ rank, map: new Map([[1n, new Date(rank)]]), half: encode('f16', [rank]), text: 'é\ud800' });

const comm = await init({ backend: 'wasm-cpu' });
deepStrictEqual(await comm.allGatherObject(of(comm.rank)), [...Array(comm.size).keys()].map(of));
await comm.close();
