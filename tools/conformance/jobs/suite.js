// The scenarios whose names match a pattern, under any launcher.
import { init } from '@tutti/core';
import runSuite, { SCENARIOS } from '../suite/index.js';

const comm = await init();
const names = Object.keys(SCENARIOS).filter((name) => new RegExp(process.argv[2]).test(name));
console.log(JSON.stringify({ ran: names.length, complaints: await runSuite(comm, names) }));
await comm.close();
