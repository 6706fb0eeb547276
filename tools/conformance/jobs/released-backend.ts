// The scenarios whose names match a pattern, on one of the backends that were written for the first release.
import { runSuite, SCENARIO_NAMES } from '@tutti/conformance/suite';
import { init } from '@tutti/core';
import * as backends from '../released-backend/index.js';

const [name, pattern] = process.argv.slice(2);
const comm = await init({ backend: backends[name], timeoutMs: 30_000 });
const names = SCENARIO_NAMES.filter((name) => new RegExp(pattern).test(name));
const complaints = await runSuite(comm, names);
console.log(JSON.stringify({ backend: comm.backend, ran: names.length, complaints }));
await comm.close();
